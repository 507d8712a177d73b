/* lending.h - run a collector with the daemon's privileges, for one user's own processes. */
#pragma once

#include "daemon/answer.h"

/* Answers {"ask": "record"}, as collect/loan.c asks it. Returns an exit status, if it returns. */
int lend_collector(const struct asking *asking, int socket);
