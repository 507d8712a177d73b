"""Prometheus, pprof and Pyroscope."""

import http.server
import json
import re
import shutil
import socket
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from pytest import approx

from daemons import RATE
from harness import (
    BUILD,
    MPIRUN,
    REPOSITORY,
    SPINNER,
    WORKLOADS,
    assert_one_line,
    finish,
    record,
    run,
    start,
    tolerance,
    wait_for,
)

pytestmark = pytest.mark.root

TOKEN = "0123456789abcdefXYZ"
RULES = REPOSITORY / "tools/daemon/alerts.yml"
STAIRCASE = [*MPIRUN["mpich"], "-n", 2, WORKLOADS / "staircase-mpich", 0.5]
AWKWARD_JOB = 'a"b\\c\n{é}'


def prometheus_program(name):
    path = BUILD / "prometheus/usr/bin" / name
    if not path.exists():
        pytest.skip("needs Prometheus: run `tools/setup check` on Debian")
    return path


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def get(url, token=None):
    """The text, or the status, or None if nothing listens."""
    request = urllib.request.Request(
        url, headers={"Authorization": f"Bearer {token}"} if token else {}
    )
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


@pytest.fixture
def token_file(work):
    path = work / "token"
    path.write_text(TOKEN + "\r\n")
    path.chmod(0o600)
    return path


def own_metric(daemon, name):
    text = get(f"http://{daemon.settings['metrics']}/metrics", TOKEN)
    return float(re.search(f"^rankflame_{name} (.*)", text, re.M)[1])


def pprof(path, *options):
    if not shutil.which("go"):
        pytest.skip("needs Go, for its pprof")
    environment = {"HOME": Path.cwd(), "GOFLAGS": "-mod=mod", "GOPROXY": "off"}
    return run("go", "tool", "pprof", *options, path, env=environment).stdout


def pprof_milliseconds(path, function, *options):
    """In that function and its callees."""
    text = pprof(path, "-top", "-cum", "-unit=ms", "-nodefraction=0", *options)
    found = re.search(rf"([\d.]+)ms +[\d.]+% +{re.escape(function)}$", text, re.M)
    return float(found[1]) if found else 0


def test_prometheus_scrapes_each_rank(new_daemon, token_file):
    program, address = prometheus_program("prometheus"), free_address()
    daemon = new_daemon(metrics=free_address(), metrics_token_file=token_file).start()
    scrape = {
        "job_name": "rankflame",
        "authorization": {"credentials_file": str(token_file)},
        "static_configs": [{"targets": [daemon.settings["metrics"]]}],
    }
    settings = {
        "global": {"scrape_interval": "500ms"},
        "rule_files": [str(RULES)],
        "scrape_configs": [scrape],
    }
    Path("prometheus.yml").write_text(json.dumps(settings))
    with open("log", "w") as log:
        server = start(
            program,
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
            stderr=log,
        )
    daemon.run_job(*STAIRCASE, job=7)
    daemon.run_job(SPINNER, 0.1, job=AWKWARD_JOB)

    def query(expression, label):
        reply = get(
            f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        )
        results = json.loads(reply)["data"]["result"] if isinstance(reply, str) else []
        return {each["metric"].get(label): float(each["value"][1]) for each in results}

    wait_for(lambda: query("rankflame_processes", "jobid").get('a"b\\c\\x0a{é}') == 0)
    cpu, mpi = (
        query(f'rankflame_{kind}_seconds_total{{jobid="7",user="root",rank!=""}}', "rank")
        for kind in ("cpu", "mpi")
    )
    for row in daemon.history.ranks("--job", 7):
        assert cpu[str(row["rank"])] == approx(row["cpu_s"], abs=0.02)
        assert mpi[str(row["rank"])] == approx(row["mpi_s"], abs=0.1)
    assert cpu["1"] - mpi["1"] == approx(1, abs=tolerance(1, RATE))
    assert query("rankflame_own_cpu_seconds_total", "job")["rankflame"] > 0
    assert query(
        "rankflame_recording + rankflame_writing + rankflame_lost_samples_total", "job"
    ) == {"rankflame": 2}
    server.kill()

    text = get(f"http://{daemon.settings['metrics']}/metrics", TOKEN)
    finish(start(prometheus_program("promtool"), "check", "metrics", stdin=-1), stdin_text=text)
    assert set(re.findall(r"rankflame_\w+", RULES.read_text())) <= set(
        re.findall(r"TYPE (\w+)", text)
    )
    assert "SUCCESS" in run(prometheus_program("promtool"), "check", "rules", RULES).stdout


def test_metrics_need_the_token_and_have_bounded_labels(new_daemon, token_file):
    daemon = new_daemon(metrics=free_address())
    assert_one_line(daemon.ask("daemon", status=1), "line 5", "metrics_token_file")
    daemon.configure(metrics_token_file=token_file, metrics_max_series=6)
    url = f"http://{daemon.start().settings['metrics']}"
    assert [get(f"{url}/metrics", token) for token in (None, TOKEN[:-1], TOKEN + "x")] == [401] * 3
    assert get(url, TOKEN) == 404
    for job in range(6):
        daemon.start_job("sleep", 600, job=job)

    def counts():
        return re.findall(
            r'rankflame_processes{jobid="(\w*)".* (\d+)', get(f"{url}/metrics", TOKEN)
        )

    wait_for(lambda: sum(int(count) for _, count in counts()) == 6)
    assert len(counts()) == 4 and counts()[-1][0] == "other"

    token_file.chmod(0o644)
    assert "every user may read" in daemon.reload()
    token_file.chmod(0o600)
    token_file.write_text(TOKEN[::-1])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in daemon.reload(metrics=f"127.0.0.1:{taken.getsockname()[1]}")
    assert counts()
    daemon.reload(metrics=url.removeprefix("http://"))
    assert get(f"{url}/metrics", TOKEN) == 401 and "TYPE" in get(f"{url}/metrics", TOKEN[::-1])
    daemon.reload(metrics="off")
    assert get(f"{url}/metrics", TOKEN[::-1]) is None


def test_pprof_reads_the_export(out):
    recording = record(out, *STAIRCASE, env={"SLURM_JOB_ID": 7})
    recording.export("pprof", "-o", "cpu.pb.gz")
    for rank in 0, 1:
        seconds = recording.stacks("--ranks", rank).through("stairs::climb").seconds
        assert seconds == approx(0.5 * (rank + 1), abs=tolerance(1))
        assert pprof_milliseconds(
            "cpu.pb.gz", "stairs::climb", f"-tagfocus=rank=^{rank}$"
        ) == approx(1000 * seconds, abs=0.1)
    assert re.search(r"job: Total .*\n.*\(  100%\): 7\n", pprof("cpu.pb.gz", "-tags"))
    recording.export("pprof", "--metric", "peak", "-o", "peak.pb.gz")
    total = round(recording.stacks("--metric", "peak").seconds * 1e6)
    assert f"of {total}B total" in pprof("peak.pb.gz", "-top", "-unit=B")
    assert "gpu/nanoseconds" not in pprof("peak.pb.gz", "-raw")


class Pyroscope(http.server.BaseHTTPRequestHandler):
    """Answers with the server's next status, or 200. At "hang" it never answers."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        self.server.requests.append((status, self.path, self.headers, body))
        if status == "hang":
            self.rfile.read()
            return
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def pyroscope():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pyroscope) as server:
        server.statuses, server.requests = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/under/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_each_window_is_pushed_with_job_and_rank(new_daemon, pyroscope, token_file):
    daemon = new_daemon(
        window="2s",
        pyroscope=pyroscope.url,
        pyroscope_tenant="hpc",
        pyroscope_token_file=token_file,
    ).start()
    began = time.time()
    daemon.run_job(*STAIRCASE, job=7)
    daemon.await_end_of(7)
    seconds = daemon.stacks("--job", 7, "--ranks", 1).through("stairs::climb").seconds
    times = []

    def pushed_milliseconds():
        for _, path, headers, body in pyroscope.requests[len(times) :]:
            route, _, query = path.partition("?")
            asked = dict(urllib.parse.parse_qsl(query, strict_parsing=True))
            assert (route, asked["name"], asked["format"]) == (
                "/under/ingest",
                "rankflame{host=localhost}",
                "pprof",
            )
            assert began - 3 < int(asked["from"]) < int(asked["until"]) <= time.time()
            assert (headers["X-Scope-OrgID"], headers["Authorization"]) == (
                "hpc",
                f"Bearer {TOKEN}",
            )
            Path("pushed").write_bytes(body)
            assert "PeriodType: cpu nanoseconds" in pprof("pushed", "-raw")
            assert set(re.findall(r"(\w+): Total", pprof("pushed", "-tags"))) <= {
                "job",
                "rank",
                "user",
            }
            times.append(
                pprof_milliseconds(
                    "pushed", "stairs::climb", "-tagfocus=rank=^1$", "-tagignore=job=[^7]"
                )
            )
        return sum(times)

    wait_for(lambda: pushed_milliseconds() == approx(1000 * seconds, abs=0.5))


@pytest.mark.full
def test_errors_and_hangs_of_pyroscope_cost_only_pushes(new_daemon, pyroscope, token_file):
    pyroscope.statuses = [400, "hang", 503, 429, 500, 503]
    daemon = new_daemon(
        window="1s", pyroscope=pyroscope.url, metrics=free_address(), metrics_token_file=token_file
    ).start()
    daemon.start_job(SPINNER, 600)
    wait_for(lambda: own_metric(daemon, "pushed_windows_total") or time.sleep(0.2))
    bodies = [body for _, _, _, body in pyroscope.requests[:7]]
    assert [bodies.count(body) for body in dict.fromkeys(bodies)] == [1, 4, 2]
    assert re.findall(r"not pushed to .*\((.*)\)", daemon.log) == [
        "HTTP status 400",
        "HTTP status 500",
    ]
    assert own_metric(daemon, "dropped_windows_total") > 2  # the queue overflowed too
    assert own_metric(daemon, "lost_samples_total") == 0 and "Gap" not in daemon.stop().summary()
