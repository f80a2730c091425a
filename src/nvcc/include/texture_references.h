// The texture references that CUDA 12 removed, on top of texture objects. It works only under warpcheck, where a
// reference is a device variable that holds a descriptor, and an object is the address of one.
#pragma once
#ifdef __CUDACC__

struct textureReference {
  int normalized;
  cudaTextureFilterMode filterMode;
  cudaTextureAddressMode addressMode[3];
  cudaChannelFormatDesc channelDesc;
  int sRGB;
  cudaTextureReadMode readMode;
};

// The attribute makes nvcc give each variable of this type a twin on the device.
template <class T, int Shape = cudaTextureType1D, cudaTextureReadMode Mode = cudaReadModeElementType>
struct __attribute__((device_builtin_texture_type)) texture : textureReference {
  texture(int normalize = 0, cudaTextureFilterMode filter = cudaFilterModePoint,
          cudaTextureAddressMode addressing = cudaAddressModeClamp,
          cudaChannelFormatDesc format = cudaCreateChannelDesc<T>()) {
    normalized = normalize;
    filterMode = filter;
    addressMode[0] = addressMode[1] = addressMode[2] = addressing;
    channelDesc = format;
    sRGB = 0;
    readMode = Mode;
  }
};

// nvcc still generates a call to this for each reference.
extern "C" void __cudaRegisterVar(void **, char *, char *, const char *, int, size_t, int, int);
extern "C" __attribute__((weak)) void __cudaRegisterTexture(void **module, const textureReference *host,
                                                            const void **name, const char *, int, int,
                                                            int external) {
  __cudaRegisterVar(module, (char *)host, (char *)name, (const char *)name, external, 0, 0, 0);
}

namespace warpcheck {

inline cudaError_t bind(const textureReference *reference, cudaResourceDesc resource) {
  cudaTextureDesc sampling = cudaTextureDesc();
  sampling.readMode = reference->readMode;
  sampling.sRGB = reference->sRGB;
  cudaTextureObject_t object;
  size_t bytes;
  const void *symbol = reference;
  if (cudaError_t error = cudaGetSymbolSize(&bytes, symbol)) return error;
  if (cudaError_t error = cudaCreateTextureObject(&object, &resource, &sampling, 0)) return error;
  cudaMemcpyToSymbol(symbol, (const void *)object, bytes, 0, cudaMemcpyDeviceToDevice);
  return cudaDestroyTextureObject(object);
}

inline cudaResourceDesc resource(cudaResourceType type) {
  cudaResourceDesc resource = cudaResourceDesc();
  resource.resType = type;
  return resource;
}

// The type of what a fetch returns.
template <class T, cudaTextureReadMode Mode> struct texel { typedef T type; };
#define WARPCHECK_NORMALIZED(from, to) \
  template <> struct texel<from, cudaReadModeNormalizedFloat> { typedef to type; };
#define WARPCHECK_NORMALIZED_VECTORS(n)                                             \
  WARPCHECK_NORMALIZED(char##n, float##n) WARPCHECK_NORMALIZED(uchar##n, float##n) \
  WARPCHECK_NORMALIZED(short##n, float##n) WARPCHECK_NORMALIZED(ushort##n, float##n)
WARPCHECK_NORMALIZED(char, float) WARPCHECK_NORMALIZED(signed char, float) WARPCHECK_NORMALIZED(unsigned char, float)
WARPCHECK_NORMALIZED(short, float) WARPCHECK_NORMALIZED(unsigned short, float)
WARPCHECK_NORMALIZED_VECTORS(1) WARPCHECK_NORMALIZED_VECTORS(2) WARPCHECK_NORMALIZED_VECTORS(4)

} // namespace warpcheck

// A texture starts at an aligned address, and `offset` says how many bytes later `memory` comes.
inline cudaError_t cudaBindTexture(size_t *offset, const textureReference *reference, const void *memory,
                                   const cudaChannelFormatDesc *format, size_t bytes = UINT_MAX) {
  const size_t alignment = 512, most_texels = 1 << 28;
  size_t skipped = offset ? *offset = (size_t)memory % alignment : 0;
  size_t most_bytes = most_texels / 8 * (format->x + format->y + format->z + format->w);
  cudaResourceDesc resource = warpcheck::resource(cudaResourceTypeLinear);
  resource.res.linear.devPtr = (char *)memory - skipped;
  resource.res.linear.desc = *format;
  resource.res.linear.sizeInBytes = bytes == UINT_MAX ? most_bytes : skipped + bytes;
  return warpcheck::bind(reference, resource);
}

inline cudaError_t cudaBindTexture(size_t *offset, const textureReference &reference, const void *memory,
                                   const cudaChannelFormatDesc &format, size_t bytes = UINT_MAX) {
  return cudaBindTexture(offset, &reference, memory, &format, bytes);
}

inline cudaError_t cudaBindTexture(size_t *offset, const textureReference &reference, const void *memory,
                                   size_t bytes = UINT_MAX) {
  return cudaBindTexture(offset, reference, memory, reference.channelDesc, bytes);
}

inline cudaError_t cudaUnbindTexture(const textureReference *reference) {
  void *descriptor;
  size_t bytes;
  if (cudaError_t error = cudaGetSymbolAddress(&descriptor, (const void *)reference)) return error;
  cudaGetSymbolSize(&bytes, (const void *)reference);
  return cudaMemset(descriptor, 0, bytes);
}

inline cudaError_t cudaUnbindTexture(const textureReference &reference) { return cudaUnbindTexture(&reference); }

#define WARPCHECK_FETCH(name, shape, parameters, ...)                                                            \
  template <class T, cudaTextureReadMode Mode>                                                                   \
  static __device__ __forceinline__ typename warpcheck::texel<T, Mode>::type name(texture<T, shape, Mode> from, \
                                                                                  parameters) {                  \
    typename warpcheck::texel<T, Mode>::type value;                                                              \
    __nv_tex_surf_handler("__i" #name, &value, from, __VA_ARGS__);                                               \
    return value;                                                                                                \
  }
#define WARPCHECK_LIST(...) __VA_ARGS__
WARPCHECK_FETCH(tex1Dfetch, cudaTextureType1D, int x, x)

// The rest lets a file compile, and is refused by name if it runs.
WARPCHECK_FETCH(tex1D, cudaTextureType1D, float x, x)
WARPCHECK_FETCH(tex2D, cudaTextureType2D, WARPCHECK_LIST(float x, float y), x, y)
WARPCHECK_FETCH(tex3D, cudaTextureType3D, WARPCHECK_LIST(float x, float y, float z), x, y, z)

inline cudaError_t cudaBindTextureToArray(const textureReference &reference, ...) {
  return warpcheck::bind(&reference, warpcheck::resource(cudaResourceTypeArray));
}

inline cudaError_t cudaBindTexture2D(size_t *, const textureReference &reference, ...) {
  return warpcheck::bind(&reference, warpcheck::resource(cudaResourceTypePitch2D));
}

#endif
