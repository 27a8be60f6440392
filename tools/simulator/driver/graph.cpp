// Building graphs and looking at them.
#include <algorithm>
#include <map>

#include "tools/simulator/driver/copy.h"
#include "tools/simulator/driver/launch.h"
#include "tools/simulator/driver/streams/graphs.h"
#include "tools/simulator/driver/streams/late.h"

namespace devguard::sim {
namespace {

// With no array, reports how many there are. Otherwise fills it, with nulls after the last.
void list_nodes(const std::vector<CUgraphNode>& found, CUgraphNode* array, size_t* count) {
  const size_t room = array != nullptr ? deref(count) : 0;
  for (size_t i = 0; i < room; ++i) array[i] = i < found.size() ? found[i] : nullptr;
  deref(count) = array != nullptr ? std::min(room, found.size()) : found.size();
}

CUresult clear_edge_data(CUresult listed, CUgraphEdgeData* data, const size_t* count) {
  if (listed == CUDA_SUCCESS && data != nullptr) std::fill_n(data, *count, CUgraphEdgeData{});
  return listed;
}

template <typename MakeWork>
CUresult add(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count, CUgraphNodeType type,
             MakeWork make_work) {
  return locked_api([&] {
    require(node != nullptr && (dependencies != nullptr || count == 0));
    *node = add_node(graph_of(graph), type, {dependencies, count}, make_work());
  });
}

template <typename MakeWork>
CUresult change(CUgraphNode node, CUgraphNodeType type, MakeWork make_work) {
  return locked_api([&] {
    require(node_of(node).type == type);
    node_of(node).work = make_work();
  });
}

}  // namespace

Work host_work(const CUDA_HOST_NODE_PARAMS& call) {
  require(call.fn != nullptr);
  return [call] {
    land_earlier_writes();
    call.fn(call.userData);
  };
}

Work child_work(const Graph& child) {
  std::vector<Work> steps;
  for (CUgraphNode inner : in_running_order(child)) steps.push_back(node_of(inner).work);
  return [steps, kept_alive = child.user_objects] {
    for (const Work& step : steps) step();
  };
}

}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) {
  return locked_api([&] {
    require(graph != nullptr && flags == 0);
    *graph = graphs.handle(graphs.create());
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return locked_api([&] { destroy_graph(graph_of(graph)); });
}

CUresult cuGraphGetId(CUgraph graph, unsigned* id) {
  return api([&] { deref(id) = graph_of(graph).id; });
}

CUresult cuGraphClone(CUgraph* handle, CUgraph original_handle) {
  return locked_api([&] {
    require(handle != nullptr);
    const Graph& original = graph_of(original_handle);
    Graph& clone = graphs.create(std::vector<CUgraphNode>{}, original.user_objects);
    std::map<CUgraphNode, CUgraphNode> copies;
    for (CUgraphNode node : original.nodes) copies[node] = add_node(clone, node_of(node).type, {}, node_of(node).work);
    for (const auto& [node, copy] : copies) {
      for (CUgraphNode dependency : node_of(node).dependencies)
        node_of(copy).dependencies.push_back(copies[dependency]);
    }
    *handle = graphs.handle(clone);
  });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_EMPTY, [] { return [] {}; });
}

CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                                 const CUDA_KERNEL_NODE_PARAMS* launch) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_KERNEL, [&] { return kernel_work(deref(launch)); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS_v1* old) {
  if (old == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUDA_KERNEL_NODE_PARAMS launch{old->func,         old->gridDimX,  old->gridDimY,  old->gridDimZ,
                                       old->blockDimX,    old->blockDimY, old->blockDimZ, old->sharedMemBytes,
                                       old->kernelParams, old->extra,     nullptr,        nullptr};
  return cuGraphAddKernelNode_v2(node, graph, dependencies, count, &launch);
}

CUresult cuGraphAddMemcpyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_MEMCPY3D* copy, CUcontext) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_MEMCPY, [&] { return copy_work(deref(copy)); });
}

CUresult cuGraphAddMemsetNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_MEMSET_NODE_PARAMS* fill, CUcontext context) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_MEMSET,
             [&] { return fill_work(deref(fill), usable(contexts.find(context))); });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                            const CUDA_HOST_NODE_PARAMS* call) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_HOST, [&] { return host_work(deref(call)); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                                  CUgraph child) {
  return add(node, graph, dependencies, count, CU_GRAPH_NODE_TYPE_GRAPH, [&] { return child_work(graph_of(child)); });
}

CUresult cuGraphKernelNodeGetParams_v2(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* launch) {
  return locked_api([&] { deref(launch) = launch_of(node_of(node).work); });
}

CUresult cuGraphKernelNodeSetParams_v2(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* launch) {
  return change(node, CU_GRAPH_NODE_TYPE_KERNEL, [&] { return kernel_work(deref(launch)); });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D* copy) {
  return change(node, CU_GRAPH_NODE_TYPE_MEMCPY, [&] { return copy_work(deref(copy)); });
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* fill) {
  return change(node, CU_GRAPH_NODE_TYPE_MEMSET, [&] { return fill_work(deref(fill), usable(thread_context)); });
}

CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS* call) {
  return change(node, CU_GRAPH_NODE_TYPE_HOST, [&] { return host_work(deref(call)); });
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  return locked_api([&] {
    require(count == 0 || (from != nullptr && to != nullptr));
    for (size_t i = 0; i < count; ++i) {
      std::vector<CUgraphNode>& dependencies = node_of(to[i]).dependencies;
      require(node_of(from[i]).graph == &graph_of(graph) && node_of(to[i]).graph == &graph_of(graph));
      require(from[i] != to[i] && std::count(dependencies.begin(), dependencies.end(), from[i]) == 0);
      dependencies.push_back(from[i]);
    }
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                                   const CUgraphEdgeData*, size_t count) {
  return cuGraphAddDependencies(graph, from, to, count);
}

CUresult cuGraphDestroyNode(CUgraphNode handle) {
  return locked_api([&] {
    Node& node = node_of(handle);
    std::erase(node.graph->nodes, handle);
    for (CUgraphNode other : node.graph->nodes) std::erase(node_of(other).dependencies, handle);
    nodes.destroy(node);
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return api([&] { deref(type) = node_of(node).type; });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* array, size_t* count) {
  return locked_api([&] { list_nodes(graph_of(graph).nodes, array, count); });
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode* array, size_t* count) {
  return locked_api([&] {
    std::vector<CUgraphNode> roots = graph_of(graph).nodes;
    std::erase_if(roots, [](CUgraphNode node) { return !node_of(node).dependencies.empty(); });
    list_nodes(roots, array, count);
  });
}

CUresult cuGraphNodeGetDependencies(CUgraphNode node, CUgraphNode* array, size_t* count) {
  return locked_api([&] { list_nodes(node_of(node).dependencies, array, count); });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* array, CUgraphEdgeData* data, size_t* count) {
  return clear_edge_data(cuGraphNodeGetDependencies(node, array, count), data, count);
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, size_t* count) {
  return locked_api([&] {
    require((from == nullptr) == (to == nullptr));
    std::vector<CUgraphNode> sources;
    std::vector<CUgraphNode> targets;
    for (CUgraphNode node : graph_of(graph).nodes) {
      sources.insert(sources.end(), node_of(node).dependencies.begin(), node_of(node).dependencies.end());
      targets.resize(sources.size(), node);
    }
    size_t room = deref(count);
    list_nodes(sources, from, &room);
    list_nodes(targets, to, count);
  });
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
  return clear_edge_data(cuGraphGetEdges(graph, from, to, count), data, count);
}
