/* application.h - which of a rank's processes is the program that the user meant to run. */
#pragma once

#include "analyze/profile.h"

/* A member's parent must come before it in the rank. */
const struct member *application_of(const struct rank *rank);
