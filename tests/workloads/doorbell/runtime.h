/* runtime.h - what probes see of AMD's HSA runtime. It does nothing. */
#pragma once

#include <link.h>
#include <stdint.h>

void hsa_signal_store_screlease(void *signal, uint64_t value);
void hsa_signal_store_relaxed(void *signal, uint64_t value);
void hsa_queue_destroy(void *queue);
void hsa_executable_destroy(void *executable);

/* A program that named the variable would get a copy of its own. */
struct r_debug *code_list(void);
