// Toolkits up to 11.5 had a header of this name among their samples: a stopwatch that counts milliseconds.
#pragma once
#include <time.h>

struct StopWatchInterface {
  double start, total;
  int laps;
  bool isRunning;

  static double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
  }
  double elapsed() const { return isRunning ? total + now() - start : total; }
};

inline bool sdkCreateTimer(StopWatchInterface **watch) { return *watch = new StopWatchInterface(), true; }
inline bool sdkDeleteTimer(StopWatchInterface **watch) { return delete *watch, *watch = 0, true; }
inline bool sdkStartTimer(StopWatchInterface **watch) {
  (*watch)->start = StopWatchInterface::now();
  return (*watch)->isRunning = true;
}
inline bool sdkStopTimer(StopWatchInterface **watch) {
  (*watch)->total = (*watch)->elapsed();
  (*watch)->laps++;
  (*watch)->isRunning = false;
  return true;
}
inline bool sdkResetTimer(StopWatchInterface **watch) {
  (*watch)->start = StopWatchInterface::now();
  (*watch)->total = (*watch)->laps = 0;
  return true;
}
inline float sdkGetTimerValue(StopWatchInterface **watch) { return (*watch)->elapsed(); }
inline float sdkGetAverageTimerValue(StopWatchInterface **watch) {
  return (*watch)->laps ? (*watch)->total / (*watch)->laps : 0;
}
