// Toolkits since 12.9 have this header only in the folder nvtx3.
#pragma once
#include <nvtx3/nvToolsExt.h>
