#include "doctor/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "analyze/load.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "doctor/trial_child.h"
#include "output/summary.h"
#include "store/reader.h"

/* A GPU's compiler can be slow. */
#define PATIENCE_S 120
#define LOOK_INTERVAL_US 10000
#define OUTPUT_BYTES_MAX 65536
#define COMPLAINT "rankflame: "
#define GREETING COMPLAINT "attached to "
#define BEST_EFFORT "; or run the command unprofiled"

struct child {
	pid_t pid; /* 0 once it has ended, with status */
	int status;
	int output;
};

struct stage {
	const struct trial_setting *setting;
	char *directory;
	char *command[5];
	int gate[2];
	sigset_t stops, usual_mask;
	uint64_t deadline_ns;
	struct child subject, recorder;
};

static char *output_of(const struct child *child)
{
	char *text = g_malloc0(OUTPUT_BYTES_MAX + 1);

	if (pread(child->output, text, OUTPUT_BYTES_MAX, 0) < 0)
		*text = '\0';
	return text;
}

/* The rest of the first line that begins so, for g_free(), or NULL. */
static char *line_after(const struct child *child, const char *start)
{
	g_autofree char *output = output_of(child);
	g_auto(GStrv) lines = g_strsplit(output, "\n", -1);

	for (char **line = lines; *line; line++)
		if (g_str_has_prefix(*line, start) && (line[1] || !child->pid))
			return g_strdup(*line + strlen(start));
	return NULL;
}

static bool must_stop(const struct stage *stage)
{
	sigset_t pending;

	sigpending(&pending);
	sigandset(&pending, &pending, &stage->stops);
	return !sigisemptyset(&pending) || now_ns() > stage->deadline_ns;
}

/* For a line that begins so or, given NULL, for the child's end. False if that did not come. */
static bool await(const struct stage *stage, struct child *child, const char *start)
{
	for (;;) {
		if (child->pid > 0 && waitpid(child->pid, &child->status, WNOHANG))
			child->pid = 0;

		g_autofree char *line = start ? line_after(child, start) : NULL;

		if (line || child->pid <= 0)
			return line || !start;
		if (must_stop(stage))
			return false;
		g_usleep(LOOK_INTERVAL_US);
	}
}

/* True in the child. */
static bool fork_child(const struct stage *stage, struct child *child, struct error *err)
{
	child->pid = fork();
	if (child->pid < 0)
		fail(err, -errno, "no process can be started (%s): check ulimit -u",
		     strerror(errno));
	if (child->pid)
		return false;
	dup2(stage->gate[0], STDIN_FILENO);
	dup2(child->output, STDOUT_FILENO);
	dup2(child->output, STDERR_FILENO);
	sigprocmask(SIG_SETMASK, &stage->usual_mask, NULL);
	return true;
}

static void start_subject(struct stage *stage, struct error *err)
{
	if (!fork_child(stage, &stage->subject, err))
		return;
	if (!identity_become(stage->setting->user, err)) {
		execve(*stage->command, stage->command, stage->setting->environment);
		fail(err, -errno, "the job's user cannot run %s (%s): install it with make install",
		     *stage->command, strerror(errno));
	}
	complain("%s", err->text);
	_exit(EXIT_FAILURE);
}

/* pid is 0 to launch the subject. */
static void start_recorder(struct stage *stage, pid_t pid, struct error *err)
{
	if (!fork_child(stage, &stage->recorder, err))
		return;

	char *argv[6 + G_N_ELEMENTS(stage->command)] = { "record", "-o", stage->directory };
	char **next = argv + 3;

	if (stage->setting->has_heap)
		*next++ = "--heap";
	if (stage->setting->sampler)
		*next++ = g_strconcat("--sampler=", stage->setting->sampler, NULL);
	*next++ = pid ? g_strdup_printf("--pid=%d", pid) : "--";
	if (!pid)
		memcpy(next, stage->command, sizeof(stage->command));
	_exit(stage->setting->record((int)g_strv_length(argv), argv, stage->setting->environment));
}

static void open_gate(const struct stage *stage)
{
	while (write(stage->gate[1], "\n", 1) < 0 && errno == EINTR)
		;
}

/* False if something is still running. */
static bool play(struct stage *stage, enum trial_way way, struct error *err)
{
	if (way == TRIAL_LAUNCHED)
		start_recorder(stage, 0, err);
	else
		start_subject(stage, err);
	if (way == TRIAL_ATTACHED && await(stage, &stage->subject, TRIAL_READY)) {
		start_recorder(stage, stage->subject.pid, err);
		if (!await(stage, &stage->recorder, GREETING))
			return stage->recorder.pid <= 0;
	}
	open_gate(stage);
	return await(stage, &stage->subject, NULL) && await(stage, &stage->recorder, NULL);
}

static void end_child(struct child *child)
{
	/* One that hangs in a driver cannot be waited for. */
	if (child->pid > 0)
		kill(child->pid, SIGKILL);
	close_fd(&child->output);
}

static void explain(const struct child *child, struct error *err)
{
	g_autofree char *complaint = line_after(child, COMPLAINT);
	char *advice = complaint ? strstr(complaint, BEST_EFFORT) : NULL;

	if (*err->text || child->pid || !child->status)
		return;
	if (advice)
		*advice = '\0';
	if (WIFSIGNALED(child->status))
		fail(err, -EIO,
		     "a child died of signal %d (%s): see whether it does without rankflame",
		     WTERMSIG(child->status), strsignal(WTERMSIG(child->status)));
	else
		fail(err, -EIO, "%s", complaint ?: "a child failed without a word");
}

static char *read_sampler(const char *directory)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(store_file_free);
	sqlite3_stmt *query = NULL;
	sqlite3 *db = NULL;
	char *sampler = NULL;
	struct error err;

	if (store_find(directory, files, &err) || !files->len ||
	    store_open_file(files->pdata[0], &db, &err))
		return NULL;
	if (!sqlite3_prepare_v2(db, "SELECT sampler FROM run", -1, &query, NULL) &&
	    sqlite3_step(query) == SQLITE_ROW)
		sampler = g_strdup((const char *)sqlite3_column_text(query, 0));
	sqlite3_finalize(query);
	sqlite3_close(db);
	return sampler;
}

static void read_profile(const struct stage *stage, struct trial *trial)
{
	g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
	const char *paths[] = { stage->directory, NULL };
	struct error err;

	identity_borrow(stage->setting->user);
	if (profile_load(paths, &(struct selection){ 0 }, warnings, &trial->profile, &err))
		trial->trouble = err;
	trial->sampler = read_sampler(stage->directory);
	identity_return();
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int kind G_GNUC_UNUSED, struct FTW *place G_GNUC_UNUSED)
{
	remove(path);
	return 0;
}

static int set_stage(struct stage *stage, struct error *err)
{
	identity_borrow(stage->setting->user);
	stage->directory = g_dir_make_tmp("rankflame-doctor-XXXXXX", NULL);
	identity_return();
	if (!stage->directory)
		return fail(err, -EIO, "no directory can be made in %s: set TMPDIR to another",
			    g_get_tmp_dir());
	if (stage->subject.output < 0 || stage->recorder.output < 0 ||
	    pipe2(stage->gate, O_CLOEXEC))
		return fail(err, -EMFILE, "there are too few descriptors: raise ulimit -n");
	return 0;
}

static void clear_stage(struct stage *stage)
{
	end_child(&stage->subject);
	end_child(&stage->recorder);
	close_fd(&stage->gate[0]);
	close_fd(&stage->gate[1]);
	identity_borrow(stage->setting->user);
	if (stage->directory)
		nftw(stage->directory, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	identity_return();
	g_free(stage->directory);
	g_free(*stage->command);
	sigprocmask(SIG_SETMASK, &stage->usual_mask, NULL);
}

struct trial trial_run(const struct trial_setting *setting, enum trial_way way, const char *task,
		       const char *subject)
{
	struct stage stage = {
		.setting = setting,
		.command = { g_file_read_link("/proc/self/exe", NULL)
				     ?: g_strdup(program_invocation_name),
			     TRIAL_COMMAND, (char *)task, (char *)subject },
		.gate = { -1, -1 },
		.deadline_ns = now_ns() + PATIENCE_S * NS_PER_S,
		.subject.output = memfd_create("subject", MFD_CLOEXEC),
		.recorder.output = memfd_create("recorder", MFD_CLOEXEC),
	};
	struct trial trial = { 0 };

	/* They take effect once the directory is gone. */
	sigemptyset(&stage.stops);
	sigaddset(&stage.stops, SIGINT);
	sigaddset(&stage.stops, SIGTERM);
	sigaddset(&stage.stops, SIGHUP);
	sigaddset(&stage.stops, SIGQUIT);
	sigprocmask(SIG_BLOCK, &stage.stops, &stage.usual_mask);
	signal(SIGCHLD, SIG_DFL);
	if (!set_stage(&stage, &trial.trouble) && !play(&stage, way, &trial.trouble))
		fail(&trial.trouble, -ETIMEDOUT,
		     "a trial was still running after %d s: look for a driver's errors in dmesg",
		     PATIENCE_S);
	explain(&stage.recorder, &trial.trouble);
	explain(&stage.subject, &trial.trouble);
	trial.warning = way == TRIAL_LAUNCHED ? line_after(&stage.recorder, COMPLAINT) : NULL;
	trial.outcome =
		line_after(way == TRIAL_LAUNCHED ? &stage.recorder : &stage.subject, TRIAL_OUTCOME);
	if (way != TRIAL_UNRECORDED && !*trial.trouble.text)
		read_profile(&stage, &trial);
	clear_stage(&stage);
	return trial;
}

void trial_release(struct trial *trial)
{
	g_clear_pointer(&trial->profile, profile_free);
	g_clear_pointer(&trial->sampler, g_free);
	g_clear_pointer(&trial->warning, g_free);
	g_clear_pointer(&trial->outcome, g_free);
}

const char *trial_note_after(const struct trial *trial, const char *start)
{
	const GPtrArray *notes = trial->profile->notes->entries;

	for (guint i = 0; i < notes->len; i++)
		if (g_str_has_prefix(((const struct note *)notes->pdata[i])->text, start))
			return ((const struct note *)notes->pdata[i])->text + strlen(start);
	return NULL;
}

char *trial_caveats(const struct trial *trial)
{
	g_autoptr(GRegex) spaces = g_regex_new("\\s+", 0, 0, NULL);
	char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (trial->warning)
		fprintf(stream, "%s.", trial->warning);
	summary_write_caveats(trial->profile, stream);
	fclose(stream);

	char *line = g_regex_replace_literal(spaces, text, -1, 0, " ", 0, NULL);

	free(text);
	return g_strstrip(line);
}
