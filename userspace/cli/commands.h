/* commands.h - each command takes its own name as argv[0] and returns the exit status. */
#pragma once

#define EXIT_USAGE 2

int record_command(int argc, char **argv);
int report_command(int argc, char **argv);
int export_command(int argc, char **argv);
int merge_command(int argc, char **argv);
int daemon_command(int argc, char **argv);
int top_command(int argc, char **argv);
int doctor_command(int argc, char **argv);

/* record, for a job with that environment. NULL stands for the caller's. */
int record_for(int argc, char **argv, char **environment);
