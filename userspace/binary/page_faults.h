/*
 * page_faults.h - lets the worker map the files of a rootless container's image.
 *
 * FUSE serves only the users of its own namespace. An overlay above it, as Apptainer has, reads in
 * the name of whoever mounted it, but leaves a page fault in ours, which fails. A read then brings
 * the page into the cache, where the fault finds it.
 */
#pragma once

#include <stddef.h>

/* From now on, SIGBUS ends the process only if the page cannot be read either. */
void page_faults_catch(void);

/* For a mapping of all of fd, from when it is made until it is undone. */
void page_faults_watch(const void *start, size_t size, int fd);
void page_faults_unwatch(int fd);
