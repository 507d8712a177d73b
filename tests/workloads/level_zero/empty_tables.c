/* empty_tables.c - the loader refuses a driver that lacks a table, but takes an empty one. */
#include <stdint.h>

#define TABLE(api, name)                                                                       \
	__attribute__((weak)) int api##Get##name##ProcAddrTable(uint32_t version, void *table) \
	{                                                                                      \
		return 0;                                                                      \
	}

#include "ze_entry/tables.def"
