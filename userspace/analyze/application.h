/* application.h - which of a rank's or a job's processes is the program that the user meant to run.
 */
#pragma once

#include "analyze/profile.h"

/* There must be a member, and a member's parent must not come after it. */
const struct member *application_of(const GPtrArray *members);
