import json
import re
import signal
import subprocess
import sys
import threading

import psutil

from simapp.cloud.queue import Backlog
from simapp.cloud.storage import Storage
from simapp.cores import usable_cores
from simapp.worker.supervisor import Supervisor
from tests.servers import eventually, free_port, http_get
from tests.support import ROOT, SIMAPP, settings, simapp
from tests.worker.handlers import dead_letters, factory, queue, racer, send, status


def test_racers_that_kill_or_hang_their_process_end_with_a_500(bucket, queue_url):
    racers = [racer(bucket, alias) for alias in ("crash", "stuck", "good")]
    send(queue_url, *racers)
    limits = settings(VISIBILITY_TIMEOUT=1, MAX_DELIVERIES=2)
    supervisor = Supervisor(queue_url, factory, limits, processes=2, until_empty=True, stuck_seconds=3)
    deadline = threading.Timer(90, supervisor.stop)
    deadline.start()
    supervisor.run()
    deadline.cancel()
    assert [status(one)["statusCode"] for one in racers] == ["500", "500", 200]
    assert len(set(dead_letters(queue_url))) == 2
    assert supervisor.restarts >= 4


def test_the_service_reports_on_itself_and_sigterm_hands_work_back(bucket, queue_url, tmp_path):
    port, trace, hostile = free_port(), tmp_path / "trace.json", 'a\n{"level": "FAKE"}\x1b[2J'
    code = (
        "import pathlib, sys; from simapp.worker.service import run_service; from tests import support;"
        "from tests.worker.handlers import factory; run_service(sys.argv[1], factory, support.settings(),"
        "processes=1, port=int(sys.argv[2]), trace=pathlib.Path(sys.argv[3]))"
    )
    named = racer(bucket, "named").to_message() | {"racerAlias": hostile}
    named_id = queue(queue_url).send(json.dumps(named))
    send(queue_url, racer(bucket, "endless"))
    command = [sys.executable, "-c", code, queue_url, str(port), trace]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = f"http://127.0.0.1:{port}"
            eventually(lambda: http_get(f"{url}/readyz"))
            wanted = ['simapp_racers_total{status="200"} 1.0', "simapp_messages_held 1.0"]
            eventually(lambda: all(line in http_get(f"{url}/metrics") for line in wanted))
            assert http_get(f"{url}/healthz") == "ok\n"
            sockets = psutil.Process(process.pid).net_connections()
            assert {item.laddr.ip for item in sockets if item.status == "LISTEN"} == {"127.0.0.1"}
            process.send_signal(signal.SIGTERM)
            logs = [json.loads(line) for line in process.communicate(timeout=10)[1].splitlines()]
        finally:
            process.kill()
    assert (process.returncode, queue(queue_url).backlog()) == (0, Backlog(1, 0))
    assert [line["racer_id"] for line in logs if line.get("racer") == hostile] == [named_id]
    spans = {event["name"]: event for event in json.loads(trace.read_text())}
    assert {"process_name", "poll", "race", "upload"} <= spans.keys()
    assert spans["upload"]["args"]["bytes"] == len(hostile)


def test_a_missing_queue_is_one_fatal_report(bucket, queue_url):
    done = simapp("worker", "--queue", f"{queue_url}-gone", "--processes", 1, "--no-video")
    (report,) = (json.loads(line) for line in done.stderr.splitlines() if "simapp_exception" in line)
    assert (done.returncode, report["simapp_exception"]["errorCode"]) == (1, "500")
    assert f"{queue_url}-gone does not exist" in report["simapp_exception"]["message"]


def test_the_default_process_count_follows_the_containers_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert usable_cores(tmp_path) == usable_cores(tmp_path / "none")
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    assert usable_cores(tmp_path) == 1


def test_local_prints_variables_that_work_and_leaves_nothing_running(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "not-to-be-read")
    with subprocess.Popen([*SIMAPP, "local"], stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = "".join(iter(process.stdout.readline, "# Bucket: s3://simapp\n"))
            assert "unset AWS_PROFILE" in printed
            monkeypatch.delenv("AWS_PROFILE")
            variables = dict(re.findall(r"export (\w+)=(.*)", printed))
            monkeypatch.setenv("AWS_ENDPOINT_URL", variables["AWS_ENDPOINT_URL"])
            assert queue(variables["SIMAPP_SQS_QUEUE_URL"]).backlog() == Backlog(0, 0)
            (server,) = psutil.Process(process.pid).children()
        finally:
            process.terminate()
    assert (process.returncode, server.is_running()) == (0, False)


def test_the_documented_handler_runs_without_the_simulator(bucket, queue_url):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/worker.md").read_text(), re.DOTALL)
    one = racer(bucket, "own")
    send(queue_url, one)
    Storage().write(one.model / "model/model_metadata.json", b'{"action_space": [1, 2, 3]}')
    check = "\nassert not {'numba', 'onnxruntime'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", example + check, queue_url], check=True)
    assert status(one) == {"statusCode": 200}
