/* units.h - figures as people read them. Each is returned by value: print format_time(ns).text. */
#pragma once

#include <stdint.h>

struct figure {
	char text[48];
};

struct figure format_count(uint64_t count);		    /* 65,712 */
struct figure format_time(double ns);			    /* 41.3 s, 250 µs */
struct figure format_bytes(double bytes);		    /* 3.10 GiB */
struct figure format_power(double milliwatts);		    /* 250 W */
struct figure format_whole(double value, const char *unit); /* 1700, then unit as it is */

/* 99.9%. Only nothing reads as 0% and only the whole as 100%. */
struct figure format_share(double share);

/* "1 rank", "2,048 ranks". */
struct figure format_counted(uint64_t count, const char *singular, const char *plural);
