// Streams, events, and their capture as graphs.

#include "simulated_gpu/streams.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <string>
#include <utility>

#include "simulated_gpu/cards.h"
#include "simulated_gpu/settings.h"

namespace simulated_gpu {

struct Graph {
  struct Node {
    Work work;
    std::vector<std::size_t> predecessors;
  };
  int card;
  /// All descend from the first, which does nothing.
  std::vector<Node> nodes = std::vector<Node>(1);
  std::vector<std::shared_ptr<void>> tokens;
};

struct Capture {
  Graph graph;
  std::vector<cudaStream_t> streams;  ///< The one that began it, then those that it forked to.
  bool is_open = true;
};

/// The end of some work: a node where it was captured, and otherwise a task.
struct Mark {
  TaskPointer task;
  std::shared_ptr<Capture> capture;
  std::size_t node = 0;
};

}  // namespace simulated_gpu

using namespace simulated_gpu;

// CUDA's headers declare these, and leave them opaque.
// NOLINTBEGIN(readability-identifier-naming)
struct CUstream_st {
  int card;
  Mark end;
};
struct CUevent_st {
  int card;
  bool takes_time;
  Mark mark;
  std::chrono::steady_clock::time_point recorded;
};
struct CUgraph_st {
  Graph graph;
};
struct CUgraphExec_st {
  Graph graph;
};
// NOLINTEND(readability-identifier-naming)

namespace simulated_gpu {
namespace {

thread_local std::shared_ptr<Capture> own_capture;

/// Moves `end` to new work that follows both it and `other`.
void append(Mark& end, const Mark& other, Work work) {
  if (!end.capture) {
    end.task = add_task(std::move(work), {end.task, other.task});
    return;
  }
  std::vector<Graph::Node>& nodes = end.capture->graph.nodes;
  nodes.push_back({std::move(work), {end.node, other.node}});
  end.node = nodes.size() - 1;
}

bool all_lead_to(const Graph& graph, std::size_t last) {
  std::set<std::size_t> reached{last};
  for (std::size_t n = graph.nodes.size() - 1; n > 0; --n) {
    if (!reached.contains(n)) return false;
    reached.insert(graph.nodes[n].predecessors.begin(), graph.nodes[n].predecessors.end());
  }
  return true;
}

cudaError_t query(const Mark& mark) {
  require(!mark.capture, "a query of captured work");
  forbid_during_capture("a query");
  return poll(mark.task) ? cudaSuccess : cudaErrorNotReady;
}

}  // namespace

void require_usable(cudaStream_t stream) {
  require(stream != nullptr, "the default stream, which no other stream waits for");
  require_current(stream->card, "a stream");
}

void enqueue(cudaStream_t stream, std::function<void()> work) {
  enqueue_waiting(stream, [run = std::move(work)] {
    run();
    return true;
  });
}

void enqueue_arithmetic(cudaStream_t stream, std::function<void()> work) {
  trace("kernel");
  enqueue(
      stream, settings().computes ? std::move(work) : [] {});
}

void enqueue_waiting(cudaStream_t stream, Work work) {
  require_usable(stream);
  append(stream->end, {}, std::move(work));
}

bool is_capturing(cudaStream_t stream) { return stream->end.capture != nullptr; }

void retain_in_graph(cudaStream_t stream, std::shared_ptr<void> token) {
  stream->end.capture->graph.tokens.push_back(std::move(token));
}

void forbid_during_capture(const char* call) {
  if (own_capture) refuse(std::string(call) + " during capture");
}

void synchronize(cudaStream_t stream) {
  trace("synchronisation");
  finish(stream->end.task);
}

void synchronize_device(const char* call) {
  forbid_during_capture(call);
  trace("synchronisation");
  finish_all();
}

}  // namespace simulated_gpu

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  require(flags == cudaStreamNonBlocking, "a blocking stream, which is not modelled");
  *stream = new CUstream_st{current_card()};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  require(!is_capturing(stream), "destroying a stream during capture");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return query(stream->end); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st{current_card(), (flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  require_usable(stream);
  require_current(event->card, "an event");
  require(!event->takes_time || !stream->end.capture, "a timer in a capture");
  event->mark = stream->end;
  event->recorded = std::chrono::steady_clock::now();
  return cudaSuccess;
}

/// Simulated work has no duration of its own, so this is the host's time between the two records.
cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  require(start->takes_time && end->takes_time, "the time of an event that takes none");
  for (cudaEvent_t event : {start, end}) {
    require(event->recorded.time_since_epoch().count() != 0, "the time of an unrecorded event");
    require(is_done(event->mark.task), "the time of an event that is not done");
  }
  *ms = std::chrono::duration<float, std::milli>(end->recorded - start->recorded).count();
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) { return query(event->mark); }

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  forbid_during_capture("a wait for an event");
  trace("synchronisation: wait for an event");
  finish(event->mark.task);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  require_usable(stream);
  const Mark& mark = event->mark;
  require(!mark.capture || mark.capture->is_open, "a wait for an event of a finished capture");
  if (mark.capture && !is_capturing(stream)) {
    mark.capture->streams.push_back(stream);
    stream->end = {stream->end.task, mark.capture, mark.node};
    return cudaSuccess;
  }
  require(mark.capture == stream->end.capture, "a captured wait for work outside the capture");
  append(stream->end, mark, nullptr);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  require_usable(stream);
  require(mode == cudaStreamCaptureModeThreadLocal, "a capture mode that is not modelled");
  forbid_during_capture("a second capture");
  own_capture = std::make_shared<Capture>(Capture{{stream->card}, {stream}});
  stream->end = {stream->end.task, own_capture};
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  require(own_capture && own_capture->streams.front() == stream,
          "ending a capture on another stream or thread than began it");
  const std::shared_ptr<Capture> capture = std::exchange(own_capture, nullptr);
  Graph captured = std::move(capture->graph);
  const bool is_joined = all_lead_to(captured, stream->end.node);
  capture->is_open = false;
  for (cudaStream_t member : capture->streams) member->end = {member->end.task};
  *graph = is_joined ? new CUgraph_st{std::move(captured)} : nullptr;
  return is_joined ? cudaSuccess : fail_with(cudaErrorStreamCaptureUnjoined);
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{graph->graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  require_usable(stream);
  require_current(executable->graph.card, "a graph");
  require(!is_capturing(stream), "a graph launch during capture");
  trace("graph launch");
  std::vector<TaskPointer> tasks;
  for (const Graph::Node& node : executable->graph.nodes) {
    std::vector<TaskPointer> predecessors{stream->end.task};
    for (const std::size_t n : node.predecessors) predecessors.push_back(tasks[n]);
    tasks.push_back(add_task(node.work, predecessors));
  }
  stream->end.task = tasks.back();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
