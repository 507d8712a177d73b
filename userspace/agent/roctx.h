/* roctx.h - ROCTx's ranges. */
#pragma once

/* Follows those of the code that is loaded now. Takes the lock, and the loader's. */
void roctx_follow(void);
