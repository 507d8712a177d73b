/* survey.h - list the node's GPUs with one reading each, in the way that a recording reads them. */
#pragma once

#include "device/gpu.h"

struct gpu_survey {
	char address[PCI_ADDRESS_BYTES];
	struct gpu_identity identity; /* its problem is empty if the GPU answered in full */
	struct gpu_reading reading;
	bool is_asleep; /* and so was asked nothing */
};

/* An array of struct gpu_survey, for g_array_unref(). Takes at most 2 s, whatever drivers do. */
GArray *gpus_survey(void);
