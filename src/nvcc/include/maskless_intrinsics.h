// The shuffles and votes without a mask, for architectures and toolkits that have dropped them.
// They become the old instructions, which warpcheck then gives a mask. As templates they yield to any other declaration.
#pragma once
#ifdef __CUDACC__

#define WARPCHECK_SHUFFLE(name, mode, clamp)                                                                         \
  template <class T> static __device__ __forceinline__ T name(T value, int lane, int width = 32) {                   \
    unsigned words[(sizeof(T) + 3) / 4] = {};                                                                        \
    memcpy(words, &value, sizeof(T));                                                                                \
    for (unsigned i = 0; i < (sizeof(T) + 3) / 4; i++)                                                               \
      asm volatile("shfl." mode ".b32 %0, %0, %1, %2;" : "+r"(words[i]) : "r"(lane), "r"((32 - width) << 8 | clamp)); \
    memcpy(&value, words, sizeof(T));                                                                                \
    return value;                                                                                                    \
  }
WARPCHECK_SHUFFLE(__shfl, "idx", 31)
WARPCHECK_SHUFFLE(__shfl_up, "up", 0)
WARPCHECK_SHUFFLE(__shfl_down, "down", 31)
WARPCHECK_SHUFFLE(__shfl_xor, "bfly", 31)
#undef WARPCHECK_SHUFFLE

#define WARPCHECK_VOTE(Result, name, instructions)                                                                   \
  template <class T> static __device__ __forceinline__ Result name(T holds) {                                        \
    Result result;                                                                                                   \
    asm volatile("{ .reg .pred p; setp.ne.s32 p, %1, 0; " instructions " }" : "=r"(result) : "r"((int)holds));       \
    return result;                                                                                                   \
  }
WARPCHECK_VOTE(unsigned, __ballot, "vote.ballot.b32 %0, p;")
WARPCHECK_VOTE(int, __any, "vote.any.pred p, p; selp.s32 %0, 1, 0, p;")
WARPCHECK_VOTE(int, __all, "vote.all.pred p, p; selp.s32 %0, 1, 0, p;")
#undef WARPCHECK_VOTE

#endif
