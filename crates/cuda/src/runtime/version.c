// The code of the aliases `libcudart.so.12` and `libcudart.so.13`, which build.rs compiles with MAJOR set.
//
// These calls differ between the two runtimes, in their parameters or their errors. Each alias has its own, which say
// whose they are and go on to the stand-in's. None takes more than eight words.

typedef long Function(long, long, long, long, long, long, long, long);

Function *warpcheckOwnFunction(const char *name);
void warpcheckCalledThrough(int major);

#define FORWARD(name)                                                           \
  long name(long a, long b, long c, long d, long e, long f, long g, long h) {   \
    static Function *_Atomic own;                                               \
    if (!own) own = warpcheckOwnFunction(#name);                                \
    warpcheckCalledThrough(MAJOR);                                              \
    return own(a, b, c, d, e, f, g, h);                                         \
  }
#define FORWARD_BOTH(name) FORWARD(name) FORWARD(name##_ptsz)

FORWARD(cudaRuntimeGetVersion)
FORWARD_BOTH(cudaMemPrefetchAsync)
FORWARD_BOTH(cudaStreamUpdateCaptureDependencies)

FORWARD(cudaGraphAddDependencies)
FORWARD(cudaGraphAddKernelNode)
FORWARD(cudaGraphAddNode)
FORWARD(cudaGraphExecKernelNodeSetParams)
FORWARD(cudaGraphGetEdges)
FORWARD(cudaGraphKernelNodeSetParams)
FORWARD(cudaGraphNodeGetDependencies)
FORWARD(cudaGraphNodeGetDependentNodes)
FORWARD(cudaGraphRemoveDependencies)

FORWARD(cudaFuncGetAttributes)
FORWARD(cudaFuncSetAttribute)
FORWARD_BOTH(__cudaLaunchKernel)
FORWARD_BOTH(cudaLaunchCooperativeKernel)
FORWARD_BOTH(cudaLaunchKernel)
FORWARD_BOTH(cudaLaunchKernelExC)
