// Executable graphs, and the user objects that graphs keep alive.
#include <algorithm>

#include "tools/simulator/driver/copy.h"
#include "tools/simulator/driver/launch.h"
#include "tools/simulator/driver/streams/capture.h"

using namespace devguard::sim;

namespace {

struct Plan {
  std::vector<Node> steps;
  std::vector<CUgraphNode> sources;  // The node that each step was made from.
  std::vector<std::shared_ptr<CUuserObject_st>> user_objects;
};

struct Executable {
  std::shared_ptr<const Plan> plan;  // Shared with launches in progress, which hold no lock.
  cuuint64_t flags;
  unsigned id = static_cast<unsigned>(next_id());
};

struct UserObject {
  void* data;
  CUhostFn destroy;
  unsigned references;
};

constinit HandleTable<Executable, CUgraphExec> executables;
constinit HandleTable<UserObject, CUuserObject> user_objects;

Executable& executable_of(CUgraphExec handle) { return executables.get(handle, CUDA_ERROR_INVALID_VALUE); }
UserObject& user_object_of(CUuserObject handle) { return user_objects.get(handle, CUDA_ERROR_INVALID_VALUE); }

std::shared_ptr<Plan> plan_for(const Graph& graph) {
  auto plan = std::make_shared<Plan>(Plan{{}, in_running_order(graph), graph.user_objects});
  for (CUgraphNode node : plan->sources) plan->steps.push_back(node_of(node));
  return plan;
}

size_t step_for(const Plan& plan, CUgraphNode node) {
  const size_t step = std::ranges::find(plan.sources, node) - plan.sources.begin();
  require(step < plan.steps.size());
  return step;
}

// Launches that are under way keep the plan that they had.
template <typename Change>
CUresult change_step(CUgraphExec handle, CUgraphNode node, Change change) {
  return locked_api([&] {
    auto plan = std::make_shared<Plan>(*executable_of(handle).plan);
    change(plan->steps[step_for(*plan, node)]);
    executable_of(handle).plan = plan;
  });
}

template <typename MakeWork>
CUresult change_work(CUgraphExec handle, CUgraphNode node, CUgraphNodeType type, MakeWork make_work) {
  return change_step(handle, node, [&](Node& step) {
    require(step.type == type);
    step.work = make_work();
  });
}

void require_switch(const Node& step) {
  require(step.type == CU_GRAPH_NODE_TYPE_KERNEL || step.type == CU_GRAPH_NODE_TYPE_MEMCPY ||
          step.type == CU_GRAPH_NODE_TYPE_MEMSET);
}

}  // namespace

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph graph, unsigned long long flags) {
  return locked_api([&] {
    require(handle != nullptr);
    *handle = executables.handle(executables.create(plan_for(graph_of(graph)), flags));
  });
}

CUresult cuGraphInstantiate_v2(CUgraphExec* handle, CUgraph graph, CUgraphNode*, char*, size_t) {
  return cuGraphInstantiateWithFlags(handle, graph, 0);
}
EXPORT_AS(cuGraphInstantiate, &cuGraphInstantiate_v2);

CUresult cuGraphInstantiateWithParams(CUgraphExec* handle, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* options) {
  if (options == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = cuGraphInstantiateWithFlags(handle, graph, options->flags);
  options->hErrNode_out = nullptr;
  options->result_out = result == CUDA_SUCCESS ? CUDA_GRAPH_INSTANTIATE_SUCCESS : CUDA_GRAPH_INSTANTIATE_ERROR;
  return result;
}
PER_THREAD(cuGraphInstantiateWithParams, ptsz);

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return locked_api([&] { executables.destroy(executable_of(handle)); });
}

CUresult cuGraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  return api([&] { deref(flags) = executable_of(handle).flags; });
}

CUresult cuGraphExecGetId(CUgraphExec handle, unsigned* id) {
  return api([&] { deref(id) = executable_of(handle).id; });
}

CUresult cuGraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphNode* bad_node, CUgraphExecUpdateResult* result) {
  return locked_api([&] {
    Executable& executable = executable_of(handle);
    const std::shared_ptr<Plan> plan = plan_for(graph_of(graph));
    const std::vector<Node>& old = executable.plan->steps;
    const bool same_shape =
        std::equal(old.begin(), old.end(), plan->steps.begin(), plan->steps.end(), [](const Node& a, const Node& b) {
          return a.type == b.type && a.dependencies.size() == b.dependencies.size();
        });
    set_if_wanted(bad_node, nullptr);
    deref(result) = same_shape ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
    require(same_shape, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
    // Steps still go by the nodes of the graph that was instantiated, and stay switched off.
    plan->sources = executable.plan->sources;
    for (size_t step = 0; step < old.size(); ++step) plan->steps[step].is_enabled = old[step].is_enabled;
    executable.plan = plan;
  });
}

CUresult cuGraphExecUpdate_v2(CUgraphExec handle, CUgraph graph, CUgraphExecUpdateResultInfo* info) {
  if (info == nullptr) return CUDA_ERROR_INVALID_VALUE;
  info->errorFromNode = nullptr;
  return cuGraphExecUpdate(handle, graph, &info->errorNode, &info->result);
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec handle, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS* launch) {
  return change_work(handle, node, CU_GRAPH_NODE_TYPE_KERNEL, [&] { return kernel_work(deref(launch)); });
}

CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec handle, CUgraphNode node, const CUDA_MEMCPY3D* copy, CUcontext) {
  return change_work(handle, node, CU_GRAPH_NODE_TYPE_MEMCPY, [&] { return copy_work(deref(copy)); });
}

CUresult cuGraphExecMemsetNodeSetParams(CUgraphExec handle, CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS* fill,
                                        CUcontext context) {
  return change_work(handle, node, CU_GRAPH_NODE_TYPE_MEMSET,
                     [&] { return fill_work(deref(fill), usable(contexts.find(context))); });
}

CUresult cuGraphExecHostNodeSetParams(CUgraphExec handle, CUgraphNode node, const CUDA_HOST_NODE_PARAMS* call) {
  return change_work(handle, node, CU_GRAPH_NODE_TYPE_HOST, [&] { return host_work(deref(call)); });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec handle, CUgraphNode node, CUgraph child) {
  return change_work(handle, node, CU_GRAPH_NODE_TYPE_GRAPH, [&] { return child_work(graph_of(child)); });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec handle, CUgraphNode node, unsigned is_enabled) {
  return change_step(handle, node, [&](Node& step) {
    require_switch(step);
    step.is_enabled = is_enabled != 0;
  });
}

CUresult cuGraphNodeGetEnabled(CUgraphExec handle, CUgraphNode node, unsigned* is_enabled) {
  return locked_api([&] {
    const Plan& plan = *executable_of(handle).plan;
    const Node& step = plan.steps[step_for(plan, node)];
    require_switch(step);
    deref(is_enabled) = step.is_enabled ? 1 : 0;
  });
}

CUresult cuGraphUpload(CUgraphExec handle, CUstream stream) {
  return api([&] {
    executable_of(handle);
    stream_context(stream);
  });
}
PER_THREAD(cuGraphUpload, ptsz);

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream) {
  return api([&] {
    const std::shared_ptr<const Plan> plan = [&] {
      const Locked lock;
      return executable_of(handle).plan;
    }();
    submit(stream, CU_GRAPH_NODE_TYPE_GRAPH, [plan] {
      for (const Node& step : plan->steps) {
        if (step.is_enabled) step.work();
      }
    });
  });
}
PER_THREAD(cuGraphLaunch, ptsz);

CUresult cuUserObjectCreate(CUuserObject* handle, void* data, CUhostFn destroy, unsigned references, unsigned flags) {
  return locked_api([&] {
    require(handle != nullptr && destroy != nullptr && references > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    *handle = user_objects.handle(user_objects.create(data, destroy, references));
  });
}

CUresult cuUserObjectRetain(CUuserObject handle, unsigned count) {
  return locked_api([&] { user_object_of(handle).references += count; });
}

CUresult cuUserObjectRelease(CUuserObject handle, unsigned count) {
  return locked_api([&] {
    UserObject& object = user_object_of(handle);
    require(count > 0 && count <= object.references);
    if ((object.references -= count) != 0) return;
    object.destroy(object.data);
    user_objects.destroy(object);
  });
}

CUresult cuGraphRetainUserObject(CUgraph handle, CUuserObject object, unsigned count, unsigned flags) {
  return locked_api([&] {
    Graph& graph = graph_of(handle);
    user_object_of(object).references += (flags & CU_GRAPH_USER_OBJECT_MOVE) != 0 ? 0 : count;
    while (count-- > 0)
      graph.user_objects.emplace_back(object, [](CUuserObject held) { cuUserObjectRelease(held, 1); });
  });
}

CUresult cuGraphReleaseUserObject(CUgraph handle, CUuserObject object, unsigned count) {
  return locked_api([&] {
    std::erase_if(graph_of(handle).user_objects, [&](const auto& reference) {
      const bool released = reference.get() == object && count > 0;
      count -= released ? 1 : 0;
      return released;
    });
    require(count == 0);
  });
}
