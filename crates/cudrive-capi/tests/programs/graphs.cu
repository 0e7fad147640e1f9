// Graphs and stream capture, through the runtime.
#include "harness.h"

__global__ void append(int* value, int digit) { *value = *value * 10 + digit; }
__global__ void count_down(int* left, cudaGraphConditionalHandle handle) { cudaGraphSetConditional(handle, --*left > 0); }

static size_t node_count(cudaGraph_t graph) {
    size_t count;
    OK(cudaGraphGetNodes(graph, nullptr, &count));
    return count;
}

static size_t edge_count(cudaGraph_t graph) {
    size_t count;
    OK(cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &count));
    return count;
}

static int status_of(cudaStream_t stream) {
    cudaStreamCaptureStatus status;
    cudaError_t error = cudaStreamIsCapturing(stream, &status);
    return error ? -error : status;
}

static cudaGraphNode_t add_append(cudaGraph_t graph, cudaGraphNode_t after, int* value, int digit) {
    void* arguments[] = {&value, &digit};
    cudaKernelNodeParams params = {(void*)append, 1, 1, 0, arguments, nullptr};
    cudaGraphNode_t node;
    OK(cudaGraphAddKernelNode(&node, graph, &after, after != nullptr, &params));
    return node;
}

// Clears a value, launches a graph, and reads the value.
static int run(cudaGraphExec_t executable, int* value) {
    OK(cudaMemset(value, 0, 4));
    OK(cudaGraphLaunch(executable, 0));
    return fetch(value);
}

SECTION(building) {
    int *value = on_device<int>(1), result = 0;
    cudaGraph_t graph, child, clone;
    cudaGraphExec_t executable;
    cudaGraphNode_t nested, copy, found, nodes[8];
    OK(cudaGraphCreate(&graph, 0));
    OK(cudaGraphCreate(&child, 0));
    cudaGraphNode_t last = add_append(graph, nullptr, value, 3), first = add_append(graph, nullptr, value, 1);
    add_append(child, nullptr, value, 2);
    SHOW(cudaGraphAddChildGraphNode(&nested, graph, &first, 1, child));
    SHOW(cudaGraphAddDependencies(graph, &nested, &last, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &nested, &last, nullptr, 1));
    SHOW(cudaGraphAddDependencies(graph, &last, &last, nullptr, 1));
    SHOW(cudaGraphAddEmptyNode(&found, child, &first, 1));
    SHOW(cudaGraphAddMemcpyNode1D(&copy, graph, &last, 1, &result, value, 4, cudaMemcpyDeviceToHost));
    size_t count = 8;
    SHOW(cudaGraphGetRootNodes(graph, nodes, &count));
    SHOW(count == 1 && nodes[0] == first && nodes[7] == nullptr);
    SHOW(cudaGraphInstantiate(&executable, graph));
    SHOW(run(executable, value));
    SHOW(result);

    cudaKernelNodeParams params;
    SHOW(cudaGraphKernelNodeGetParams(last, &params));
    SHOW(params.func == (void*)append && *(int*)params.kernelParams[1] == 3);
    SHOW(cudaGraphKernelNodeGetParams(copy, &params));
    int digit = 9;
    void* arguments[] = {&value, &digit};
    params = {(void*)append, 1, 1, 0, arguments, nullptr};
    SHOW(cudaGraphExecKernelNodeSetParams(executable, last, &params));
    SHOW(run(executable, value));
    SHOW(cudaGraphNodeSetEnabled(executable, first, 0));
    SHOW(run(executable, value));
    SHOW(cudaGraphNodeSetEnabled(executable, nested, 0));
    cudaMemcpy3DParms described;
    OK(cudaGraphMemcpyNodeGetParams(copy, &described));
    SHOW(described.srcPtr.ptr == value && described.dstPtr.ptr == &result && described.extent.width == 4);

    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphClone(&clone, graph));
    SHOW(cudaGraphNodeFindInClone(&found, last, clone));
    digit = 7;
    SHOW(cudaGraphKernelNodeSetParams(found, &params));
    SHOW(cudaGraphExecUpdate(executable, clone, &info));
    SHOW(run(executable, value));
    SHOW(cudaGraphDestroyNode(found));
    SHOW(node_count(clone) * 10 + edge_count(clone));
    SHOW(cudaGraphExecUpdate(executable, clone, &info));
    SHOW(info.result);
    SHOW(cudaGraphAddDependencies(graph, &last, &first, nullptr, 1));
    cudaGraphExec_t cyclic;
    SHOW(cudaGraphInstantiate(&cyclic, graph));
    OK(cudaGraphDestroy(graph));
    SHOW(run(executable, value));
}

SECTION(capturing) {
    int *value = on_device<int>(1), *p;
    cudaStream_t a, b;
    cudaEvent_t event, before;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    OK(cudaStreamCreate(&a));
    OK(cudaStreamCreate(&b));
    OK(cudaEventCreate(&event));
    OK(cudaEventCreate(&before));
    OK(cudaEventRecord(before, b));
    SHOW(cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamEndCapture(a, &graph));
    SHOW(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
    SHOW(cudaStreamBeginCapture(a, cudaStreamCaptureModeGlobal));
    append<<<1, 1, 0, a>>>(value, 1);
    OK(cudaEventRecord(event, a));
    OK(cudaStreamWaitEvent(b, event));
    SHOW(status_of(b));
    SHOW(status_of(0));
    append<<<1, 1, 0, b>>>(value, 2);
    OK(cudaEventRecord(event, b));
    OK(cudaStreamWaitEvent(a, event));
    append<<<1, 1, 0, a>>>(value, 3);
    SHOW(cudaStreamEndCapture(a, &graph));
    SHOW(status_of(b));
    SHOW(fetch(value));
    SHOW(node_count(graph) * 10 + edge_count(graph));
    OK(cudaGraphInstantiate(&executable, graph));
    SHOW(run(executable, value));
    SHOW(cudaEventQuery(event));
    SHOW(cudaEventSynchronize(event));
    SHOW(cudaStreamWaitEvent(b, event));

#define DURING_CAPTURE(mode, ...) \
    OK(cudaStreamBeginCapture(a, mode)); \
    SHOW(__VA_ARGS__); \
    SHOW(status_of(a)); \
    SHOW(cudaStreamEndCapture(a, &graph)); \
    SHOW(graph != nullptr)
    DURING_CAPTURE(cudaStreamCaptureModeGlobal, cudaMalloc(&p, 4));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaMalloc(&p, 4));
    DURING_CAPTURE(cudaStreamCaptureModeGlobal, cudaFree(nullptr));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaStreamSynchronize(a));
    DURING_CAPTURE(cudaStreamCaptureModeGlobal, cudaStreamSynchronize(b));
    DURING_CAPTURE(cudaStreamCaptureModeGlobal, cudaEventQuery(before));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaDeviceSynchronize());
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaMemsetAsync(value, 0, 4, 0));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaMemcpy(&p, value, 4, cudaMemcpyDeviceToHost));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaStreamWaitEvent(a, before));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, cudaGraphLaunch(executable, a));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, (cudaEventRecord(event, a), cudaEventQuery(event)));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, (cudaStreamQuery(a), cudaMemsetAsync(value, 0, 4, a)));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed, (cudaEventRecord(event, a), cudaStreamWaitEvent(b, event)));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed,
                   (cudaEventRecord(event, a), cudaStreamWaitEvent(b, event), cudaMemsetAsync(value, 0, 4, b)));
    DURING_CAPTURE(cudaStreamCaptureModeRelaxed,
                   (cudaEventRecord(event, a), cudaStreamWaitEvent(b, event), cudaStreamEndCapture(b, &graph)));
}

SECTION(memory_and_events) {
    int *value = on_device<int>(1), *scratch, *kept;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaGraph_t graph, clone;
    cudaGraphExec_t executable;
    OK(cudaStreamCreate(&stream));
    OK(cudaEventCreate(&event));
    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    SHOW(cudaMallocAsync(&scratch, 4, stream));
    SHOW(cudaMallocAsync(&kept, 4, stream));
    OK(cudaMemsetAsync(scratch, 0, 4, stream));
    append<<<1, 1, 0, stream>>>(scratch, 6);
    OK(cudaMemcpyAsync(kept, scratch, 4, cudaMemcpyDeviceToDevice, stream));
    SHOW(cudaFreeAsync(scratch, stream));
    SHOW(cudaEventRecordWithFlags(event, stream, cudaEventRecordExternal));
    SHOW(cudaStreamEndCapture(stream, &graph));
    SHOW(node_count(graph));
    SHOW(cudaGraphClone(&clone, graph));
    OK(cudaGraphInstantiate(&executable, graph));
    SHOW(cudaGraphLaunch(executable, stream));
    SHOW(cudaEventSynchronize(event));
    SHOW(fetch(kept));
    SHOW(cudaGraphLaunch(executable, stream));
    SHOW(cudaFree(kept));
    SHOW(cudaGraphLaunch(executable, stream));
    OK(cudaGraphExecDestroy(executable));
    OK(cudaGraphDestroy(graph));
    SHOW(fetch(kept));
    SHOW(cudaFreeAsync(kept, stream));

    static volatile int destroyed;
    cudaUserObject_t object;
    OK(cudaGraphCreate(&graph, 0));
    add_append(graph, nullptr, value, 1);
    SHOW(cudaUserObjectCreate(&object, value, [](void*) { destroyed = 1; }, 1, cudaUserObjectNoDestructorSync));
    SHOW(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaGraphDestroy(graph));
    SHOW(destroyed);
    OK(cudaGraphExecDestroy(executable));
    while (!destroyed) usleep(100);
}

SECTION(conditionals) {
    int *value = on_device<int>(1), *left = on_device<int>(1), three = 3;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    cudaGraphNode_t node = nullptr;
    cudaStream_t stream;
    OK(cudaStreamCreate(&stream));
    OK(cudaGraphCreate(&graph, 0));
    auto add = [&](cudaGraphConditionalNodeType type, unsigned bodies, unsigned first_value) {
        cudaGraphNodeParams params = {cudaGraphNodeTypeConditional};
        OK(cudaGraphConditionalHandleCreate(&params.conditional.handle, graph, first_value, cudaGraphCondAssignDefault));
        params.conditional.type = type;
        params.conditional.size = bodies;
        cudaGraphNode_t after = node;
        OK(cudaGraphAddNode(&node, graph, &after, nullptr, after != nullptr, &params));
        return params.conditional;
    };
    auto branch = add(cudaGraphCondTypeIf, 2, 0);
    for (int i = 0; i < 2; i++) add_append(branch.phGraph_out[i], nullptr, value, 1 + i);
    auto choice = add(cudaGraphCondTypeSwitch, 3, 2);
    for (int i = 0; i < 3; i++) add_append(choice.phGraph_out[i], nullptr, value, 3 + i);
    auto loop = add(cudaGraphCondTypeWhile, 1, 1);
    cudaGraph_t body = loop.phGraph_out[0];
    OK(cudaStreamBeginCaptureToGraph(stream, body, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    append<<<1, 1, 0, stream>>>(value, 7);
    count_down<<<1, 1, 0, stream>>>(left, loop.handle);
    OK(cudaStreamEndCapture(stream, &body));
    OK(cudaGraphInstantiate(&executable, graph));
    OK(cudaMemcpy(left, &three, 4, cudaMemcpyHostToDevice));
    SHOW(run(executable, value));
    SHOW(run(executable, value));
    OK(cudaGraphExecDestroy(executable));
    cudaGraphConditionalHandle unused;
    OK(cudaGraphConditionalHandleCreate(&unused, graph));
    SHOW(cudaGraphInstantiate(&executable, graph));
}
