/* What the keys do. */
#pragma once

#include "client/top/state.h"

/* Acts on every key that is waiting, and returns false if one asks to quit. It needs the fetcher's lock. */
bool keys_handle(Top *top);
