// Unlike kernels, each both CUDA and OpenCL. All take `values` (floats below one), `keys` (indices below COUNT) and
// `out` (zeros), each of COUNT elements, and run in blocks of 256 threads.
#define COUNT (1 << 23)
#define ID (BLOCK * 256 + THREAD)

KERNEL(prefix_sum) {
  SHARED float sums[2][256];
  int from = 0;
  sums[0][THREAD] = values[ID];
  for (int gap = 1; gap < 256; gap <<= 1, from ^= 1) {
    SYNC();
    sums[from ^ 1][THREAD] = sums[from][THREAD] + (THREAD >= gap ? sums[from][THREAD - gap] : 0);
  }
  out[ID] = sums[from][THREAD];
}

KERNEL(histogram) {
  SHARED int bins[256];
  bins[THREAD] = 0;
  SYNC();
  for (int i = ID; i < COUNT; i += 512 * 256) ATOMIC_ADD(&bins[keys[i] & 255], 1);
  SYNC();
  out[ID] = bins[THREAD];
}

KERNEL(blur) {
  int column = ID % 1024, row = ID / 1024;
  float sum = 0;
  for (int down = -2; down <= 2; down++)
    for (int across = -2; across <= 2; across++)
      sum += values[min(max(row + down, 0), 1023) * 1024 + min(max(column + across, 0), 1023)] / (1 + down * down);
  out[ID] = sum;
}

KERNEL(binary_search) {
  int wanted = keys[ID], low = 0, high = 65536;
  while (low < high) {
    int middle = (low + high) / 2;
    if (middle * 128 + keys[middle] % 128 < wanted) low = middle + 1;
    else high = middle;
  }
  out[ID] = low;
}

KERNEL(hash_rounds) {
  unsigned a = keys[ID], b = ID, c = 0x9e3779b9u;
  for (int round = 0; round < 48; round++) {
    a += (b & c) ^ round, b ^= a << 7 | a >> 25;
    c = c * 0x85ebca6bu + (b >> 13);
  }
  out[ID] = (a ^ b ^ c) & 255;
}

KERNEL(option_price) {
  float spot = 20 + 20 * values[ID], strike = 25 + keys[ID] % 10, years = 0.5f + values[ID + 1];
  float spread = 0.3f * sqrt(years), d = (log(spot / strike) + 0.07f * years) / spread;
  out[ID] = spot / (1 + exp(-1.7f * d)) - strike * exp(-0.02f * years) / (1 + exp(-1.7f * (d - spread))) + 10;
}

KERNEL(nearest_centre) {
  int best = 0;
  float least = 1e30f;
  for (int centre = 0; centre < 32; centre++) {
    float distance = 0;
    for (int axis = 0; axis < 8; axis++) {
      float gap = values[ID * 8 + axis] - values[centre * 8 + axis];
      distance += gap * gap;
    }
    if (distance < least) least = distance, best = centre;
  }
  out[ID] = best;
}

// The bits of positive floats are in their order.
KERNEL(relax_edges) {
  for (int edge = ID * 8, end = edge + keys[ID] % 8; edge < end; edge++)
    ATOMIC_MAX((GLOBAL int *)out + keys[edge] % (1 << 18), 0x3f800000 + keys[ID]);
}

KERNEL(median) {
  float window[9];
  for (int i = 0; i < 9; i++) {
    float value = values[ID + i];
    int at = i;
    for (; at > 0 && window[at - 1] > value; at--) window[at] = window[at - 1];
    window[at] = value;
  }
  out[ID] = window[4];
}

KERNEL(fourier) {
  SHARED float real[512], imaginary[512];
  for (int i = THREAD; i < 512; i += 256) real[i] = values[BLOCK * 512 + i], imaginary[i] = 0;
  for (int span = 256; span > 0; span /= 2) {
    SYNC();
    int low = THREAD / span * 2 * span + THREAD % span, high = low + span;
    float angle = -3.14159265f * (THREAD % span) / span, x = real[low] - real[high], y = imaginary[low] - imaginary[high];
    real[low] += real[high], imaginary[low] += imaginary[high];
    real[high] = x * cos(angle) - y * sin(angle), imaginary[high] = x * sin(angle) + y * cos(angle);
  }
  SYNC();
  out[ID] = real[THREAD] * real[THREAD] + imaginary[THREAD] * imaginary[THREAD];
}

KERNEL(orbits) {
  double x = 1 + values[ID], y = 0, dx = 0, dy = 0.8;
  for (int tick = 0; tick < 64; tick++) {
    double square = x * x + y * y, pull = 0.01 / (square * sqrt(square));
    dx -= x * pull, dy -= y * pull, x += dx * 0.01, y += dy * 0.01;
  }
  out[ID] = x;
}

KERNEL(find_text) {
  GLOBAL const unsigned char *text = (GLOBAL const unsigned char *)keys;
  int found = 0;
  for (int start = ID * 16; start < ID * 16 + 16; start++) {
    int length = 0;
    while (length < 6 && (text[start + length] & 1) == (text[length] & 1)) length++;
    found += length == 6;
  }
  out[ID] = found;
}

KERNEL(edit_distance) {
  SHARED int diagonals[3][257];
  int mine = keys[BLOCK * 512 + THREAD] & 3;
  for (int i = 0; i < 3; i++) diagonals[i][THREAD + 1] = THREAD;
  if (THREAD < 3) diagonals[THREAD][0] = 0;
  for (int wave = 0; wave < 511; wave++) {
    SYNC();
    int other = wave - THREAD, last = (wave + 2) % 3;
    if (other >= 0 && other < 256) {
      int swap = diagonals[(wave + 1) % 3][THREAD] + (mine != (keys[BLOCK * 512 + 256 + other] & 3));
      diagonals[wave % 3][THREAD + 1] = min(swap, 1 + min(diagonals[last][THREAD], diagonals[last][THREAD + 1]));
    }
  }
  out[ID] = diagonals[0][THREAD + 1];
}

KERNEL(block_maximum) {
  SHARED float most[256];
  most[THREAD] = fmax(values[2 * ID], values[2 * ID + 1]);
  for (int gap = 1; gap < 256; gap *= 2) {
    SYNC();
    if (THREAD % (2 * gap) == 0) most[THREAD] = fmax(most[THREAD], most[THREAD + gap]);
  }
  if (THREAD == 0) out[BLOCK] = most[0];
}

KERNEL(plain_matmul) {
  float sum = 0;
  for (int k = 0; k < 512; k++) sum += values[ID / 512 * 512 + k] * values[k * 512 + ID % 512];
  out[ID] = sum;
}

KERNEL(saxpy) { out[ID] += 3 * values[ID]; }

KERNEL(permute) { out[ID * 40503u % COUNT] = keys[ID] % 7; }

KERNEL(queue) {
  if (values[ID] > 0.8f) out[256 + ATOMIC_ADD((GLOBAL int *)out, 1)] = keys[ID] % 100;
}

#define LAUNCHES                                                                                                   \
  LAUNCH(prefix_sum, 16384) LAUNCH(histogram, 512) LAUNCH(blur, 4096) LAUNCH(binary_search, 2048)                  \
  LAUNCH(hash_rounds, 4096) LAUNCH(option_price, 8192) LAUNCH(nearest_centre, 1024) LAUNCH(relax_edges, 4096)      \
  LAUNCH(median, 2048) LAUNCH(fourier, 1024) LAUNCH(orbits, 512) LAUNCH(find_text, 1024) LAUNCH(edit_distance, 256) \
  LAUNCH(block_maximum, 16384) LAUNCH(plain_matmul, 1024) LAUNCH(saxpy, 32768) LAUNCH(permute, 16384) LAUNCH(queue, 32768)
