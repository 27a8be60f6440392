// Graphs. Everything here needs the lock.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "tools/simulator/driver/base/handles.h"

namespace devguard::sim {

using Work = std::function<void()>;

struct Graph {
  std::vector<CUgraphNode> nodes{};
  // Each element is one reference to a user object, which executable graphs and clones share.
  std::vector<std::shared_ptr<CUuserObject_st>> user_objects{};
  unsigned id = static_cast<unsigned>(next_id());
};

struct Node {
  Graph* graph;
  CUgraphNodeType type;
  std::vector<CUgraphNode> dependencies;
  Work work;
  bool is_enabled = true;  // Only an executable graph's copy of a node can be switched off.
};

inline constinit HandleTable<Graph, CUgraph> graphs;
inline constinit HandleTable<Node, CUgraphNode> nodes;

inline Graph& graph_of(CUgraph handle) { return graphs.get(handle, CUDA_ERROR_INVALID_VALUE); }
inline Node& node_of(CUgraphNode handle) { return nodes.get(handle, CUDA_ERROR_INVALID_VALUE); }

CUgraphNode add_node(Graph& graph, CUgraphNodeType type, std::span<const CUgraphNode> dependencies, Work work);
void destroy_graph(Graph& graph);

std::set<CUgraphNode> with_ancestors(std::vector<CUgraphNode> pending);

// Each node after those that it depends on. Fails if there is a cycle.
std::vector<CUgraphNode> in_running_order(const Graph& graph);

// These validate a node's parameters, and return what it does.
Work host_work(const CUDA_HOST_NODE_PARAMS& call);
Work child_work(const Graph& child);

}  // namespace devguard::sim
