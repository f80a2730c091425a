//! One program for many tests, built once.

use std::fs;
use std::sync::LazyLock;

use crate::Project;
use crate::common::{self, Outcome};

/// Does what its arguments say, in order.
const ACTOR: &str = r#"
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
__global__ void fill(int *v) { v[threadIdx.x] = 1; }
__global__ void race(volatile int *v) { v[threadIdx.x] = v[threadIdx.x ^ 1] + 1; }
__global__ void hang(volatile int *v) { while (*v == 0) {} }
__global__ void endless(volatile int *v, int *unwritten, volatile int *turns) {
  if (*unwritten == 7) v[32] = 1;
  v[threadIdx.x] = v[threadIdx.x ^ 1] + 1;
  while (v[33] == 0) turns[threadIdx.x]++;
}
void *announce(void *turns) {
  while (*(volatile int *)turns == 0) usleep(1000);
  puts("waiting"), fflush(stdout);
  return nullptr;
}
int main(int, char **argv) {
  int *v;
  cudaMalloc(&v, 256);
  cudaMemset(v, 0, 256);
  while (const char *step = *++argv) {
    if (!strcmp(step, "fill")) fill<<<1, 32>>>(v);
    if (!strcmp(step, "race")) race<<<1, 32>>>(v);
    if (!strcmp(step, "hang")) hang<<<1, 32>>>(v);
    if (!strcmp(step, "wild")) fill<<<1, 32>>>((int *)argv);
    if (!strcmp(step, "echo")) for (int c; (c = getchar()) != EOF;) putchar(c);
    if (!strcmp(step, "wait")) puts("waiting"), fflush(stdout), pause();
    if (!strcmp(step, "endless")) {
      int *unwritten, *turns;
      cudaMalloc(&unwritten, 4), cudaMallocHost(&turns, 128), memset(turns, 0, 128);
      pthread_t thread;
      pthread_create(&thread, nullptr, announce, turns);
      endless<<<1, 32>>>(v, unwritten, turns);
    }
    if (!strcmp(step, "deaf")) signal(SIGINT, SIG_IGN), signal(SIGTERM, SIG_IGN), signal(SIGHUP, SIG_IGN);
    if (!strcmp(step, "daemon") && fork() == 0) {
      if (setsid(), fork() == 0) alarm(300), pause();
      _exit(0);
    }
    if (!strcmp(step, "fork") && fork() != 0) return wait(nullptr) < 0;
    if (!strcmp(step, "close")) for (int file = 3; file < 20; file++) dup2(1, file);
    if (!strcmp(step, "babble")) while (true) puts("waiting");
    if (!strcmp(step, "kill-parent")) kill(getppid(), SIGKILL);
    if (!strcmp(step, "segfault")) raise(SIGSEGV);
    if (!strcmp(step, "crash")) abort();
    if (!strcmp(step, "fail")) return 7;
    cudaDeviceSynchronize();
  }
  cudaFree(v);
}
"#;

/// Its RPATH leads to the real runtime, which must lose to ours.
pub static ACTOR_PATH: LazyLock<String> = LazyLock::new(|| {
    let path = format!("{}/actor", env!("CARGO_TARGET_TMPDIR"));
    let runtime = common::nvcc().parent().unwrap().join("../targets/x86_64-linux/lib");
    let project = Project::new();
    project.write("flags", format!("-Xlinker \"-rpath={}\" -o \"{path}.{}\"", runtime.display(), std::process::id()));
    project.write("actor.cu", ACTOR).build(common::nvcc(), "actor.cu -arch=sm_75 -cudart shared -lineinfo -optf flags");
    fs::rename(format!("{path}.{}", std::process::id()), &path).unwrap();
    path
});

pub fn act(verb: &str, steps: &str) -> Outcome {
    common::warpcheck(verb, [ACTOR_PATH.as_str(), "--"].into_iter().chain(steps.split_whitespace()))
}
