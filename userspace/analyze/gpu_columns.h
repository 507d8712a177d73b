/* gpu_columns.h - the columns with which every table of GPU work ends, and their cells. */
#pragma once

#include "analyze/gpu_work.h"
#include "analyze/table.h"

/* clang-format off */
#define GPU_OWNER_COLUMNS				\
	{ "host", CELL_TEXT, NULL },			\
	{ "pid", CELL_NUMBER, NULL },			\
	{ "job", CELL_TEXT, NULL },			\
	{ "world", CELL_TEXT, NULL }

#define GPU_OWNER_CELLS(rank)						\
	text_cell((rank)->application->node->host),			\
	id_cell((rank)->application->pid),				\
	text_cell((rank)->job->id),					\
	text_cell((rank)->world)

#define GPU_CLOSING_COLUMNS				\
	{ "timing", CELL_TEXT, NULL },			\
	{ "failed_calls", CELL_COUNT, "failed" },	\
	{ "untimed_calls", CELL_COUNT, "untimed" },	\
	GPU_OWNER_COLUMNS

#define GPU_CLOSING_CELLS(rank, work)					\
	text_cell(gpu_work_timing(work)),				\
	cell_if(gpu_work_sees_failures(work), (work)->failed_calls),	\
	number_cell((work)->calls - (work)->timed_calls),		\
	GPU_OWNER_CELLS(rank)
/* clang-format on */

static inline struct cell frame_cell(const struct frame *frame)
{
	return text_cell(frame ? frame->name : NULL);
}
