# Written as for an old toolkit in a fixed folder.
CUDA_PATH = /usr/local/cuda-5.0
NVCC = $(CUDA_PATH)/bin/nvcc
ARCH = -gencode arch=compute_13,code=sm_13 -gencode arch=compute_20,code=\"sm_20,sm_21\"
LIBS = -L$(CUDA_PATH)/lib64 -lcudart_static -lcudadevrt -lcuda -lcublas -ldl -lpthread -lrt

program: main.o part.o device.o liblinked.so libopened.so
	$(CXX) -o $@ main.o part.o device.o -L. -llinked -Wl,-rpath,'$$ORIGIN' $(LIBS)

device.o: main.o part.o
	$(NVCC) $(ARCH) -dlink -o $@ $^ $(LIBS)

%.o: %.cu
	$(NVCC) $(ARCH) -dc -o $@ $<

lib%.so: library.cu
	$(NVCC) $(ARCH) -shared -Xcompiler -fPIC -DNAME=$* -o $@ $<
