/* views.c - the views for users' own SQL. Their names and columns never change; more may come. */
#include "store/schema.h"

_Static_assert(METRIC_CPU == 1 && METRIC_GPU_CALL == 2 && METRIC_GPU_FAILED == 3 &&
		       METRIC_GPU == 4 && METRIC_GPU_QUEUED == 5 && METRIC_MEMORY == 32 &&
		       MEMORY_KIND_COUNT == 6,
	       "the views spell these numbers out");

#define OWNER "p.job AS job, p.world AS world, p.rank AS rank, p.id AS process, p.pid AS pid"

#define DEVICE "d.address AS address, d.name AS device"

#define TOTALS_WITH_PROCESS                          \
	"FROM totals t\n"                            \
	"LEFT JOIN threads th ON th.id = t.thread\n" \
	"LEFT JOIN processes p ON p.id = th.process\n"

#define TOTALS_WITH_LEAF                         \
	TOTALS_WITH_PROCESS                      \
	"LEFT JOIN stacks s ON s.id = t.stack\n" \
	"LEFT JOIN locations l ON l.id = s.location\n"

#define TOTALS_WITH_FUNCTION TOTALS_WITH_LEAF FUNCTION_AND_MODULE

#define FUNCTION_AND_MODULE                            \
	"LEFT JOIN functions f ON f.id = l.function\n" \
	"LEFT JOIN modules m ON m.id = l.module\n"

const char store_views_sql[] =
	"CREATE VIEW samples_by_function AS\n"
	"SELECT " OWNER ", f.name AS function, m.path AS module,\n"
	"sum(t.count) AS samples, sum(t.weight) / 1e9 AS self_s\n" TOTALS_WITH_FUNCTION
	"WHERE t.metric = 1 GROUP BY p.id, m.id, f.id;"

	"CREATE VIEW samples_by_line AS\n"
	"SELECT " OWNER ", f.name AS function, sf.path AS file, sl.line AS line,\n"
	"sum(t.count) AS samples, sum(t.weight) / 1e9 AS self_s\n" TOTALS_WITH_LEAF
	"LEFT JOIN source_lines sl ON sl.location = l.id\n"
	"AND sl.depth = (SELECT max(depth) FROM source_lines WHERE location = l.id)\n"
	"LEFT JOIN functions f ON f.id = coalesce(sl.function, l.function)\n"
	"LEFT JOIN source_files sf ON sf.id = sl.file\n"
	"WHERE t.metric = 1 GROUP BY p.id, f.id, sf.id, sl.line;"

	"CREATE VIEW gpu_by_operation AS\n"
	"SELECT " OWNER ", g.device AS device, f.name AS name, g.direction AS direction,\n"
	"g.global_items AS global_items, g.group_items AS group_items, g.timing AS timing,\n"
	"sum(t.count * (t.metric = 2)) AS calls, sum(t.count * (t.metric = 3)) AS failed_calls,\n"
	"sum(CASE WHEN t.metric = 2 AND g.direction IS NOT NULL THEN t.weight END) AS bytes,\n"
	"sum(CASE t.metric WHEN 4 THEN t.weight END) AS total_ns,\n"
	"sum(CASE t.metric WHEN 5 THEN t.weight END) AS queued_ns\n" TOTALS_WITH_LEAF
	"JOIN gpu_operations g ON g.location = l.id\n"
	"LEFT JOIN functions f ON f.id = l.function\n"
	"WHERE t.metric <= 5 GROUP BY p.id, l.id;"

	"CREATE VIEW stack_frames AS\n"
	"WITH RECURSIVE walk(stack, depth, node) AS (\n"
	"SELECT DISTINCT stack, 0, stack FROM totals UNION ALL\n"
	"SELECT stack, depth + 1, parent FROM walk JOIN stacks ON id = node WHERE parent < id)\n"
	"SELECT w.stack AS stack, w.depth AS depth, f.name AS function, m.path AS module,\n"
	"l.file_offset AS file_offset, f.is_mpi AS is_mpi, s.cut AS cut\n"
	"FROM walk w JOIN stacks s ON s.id = w.node\n"
	"LEFT JOIN locations l ON l.id = s.location\n" FUNCTION_AND_MODULE ";"

	"CREATE VIEW samples_by_user AS\n"
	"SELECT p.uid AS uid, u.name AS user, p.job AS job,\n"
	"sum(t.count) AS samples, sum(t.weight) / 1e9 AS cpu_s\n" TOTALS_WITH_PROCESS
	"LEFT JOIN users u ON u.uid = p.uid\n"
	"WHERE t.metric = 1 GROUP BY p.uid, p.job;"

	"CREATE VIEW gpu_by_process AS\n"
	"SELECT " OWNER ", " DEVICE ",\n"
	"u.busy_ns / 1e9 AS busy_s, u.peak_memory_bytes AS peak_memory_bytes,\n"
	"u.has_unseen_kernels AS has_unseen_kernels\n"
	"FROM device_uses u LEFT JOIN processes p ON p.id = u.process\n"
	"LEFT JOIN devices d ON d.id = u.device;"

	"CREATE VIEW memory_by_stack AS\n"
	"SELECT " OWNER ", CASE t.metric / 2 - 16 WHEN 0 THEN 'mapped' WHEN 1 THEN 'heap'\n"
	"WHEN 2 THEN 'sampled heap' WHEN 3 THEN 'resident' WHEN 4 THEN 'runtime buffer'\n"
	"ELSE 'driver buffer' END AS kind, t.stack AS stack,\n"
	"sum(t.weight * (1 - t.metric % 2)) AS allocated_bytes,\n"
	"sum(t.weight * (1 - 2 * (t.metric % 2))) AS live_bytes\n" TOTALS_WITH_PROCESS
	"WHERE t.metric BETWEEN 32 AND 43 GROUP BY p.id, t.metric / 2, t.stack;"

	"CREATE VIEW gpu_over_time AS\n"
	"SELECT " DEVICE ", (r.time_ns - run.start_ns) / 1e9 AS time_s,\n"
	"r.load_pct AS load_pct, r.memory_bytes AS memory_bytes, r.clock_mhz AS clock_mhz,\n"
	"r.power_mw / 1e3 AS power_w\n"
	"FROM run, device_readings r LEFT JOIN devices d ON d.id = r.device;";
