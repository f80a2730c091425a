# Written for Kepler. The architecture has since been raised to the last one that has maskless shuffles.
NVCC = nvcc
NVCCFLAGS = -O2 -gencode arch=compute_60,code=sm_60 -gencode arch=compute_60,code=compute_60 -w -Wno-deprecated-gpu-targets

tests: tests.o libprimitives.a
	$(NVCC) $(NVCCFLAGS) -o $@ tests.o libprimitives.a

libprimitives.a: dense.o sparse.o
	ar rcs $@ dense.o sparse.o

%.o: %.cu
	$(NVCC) $(NVCCFLAGS) -c $<

clean:
	rm -f tests libprimitives.a *.o
