from tests.worker.chaos import run_chaos


def test_every_racer_ends_rightly_despite_faults_an_outage_and_kills(moto, bucket):
    report = run_chaos(moto, bucket, racers=10, bad=5, outage_seconds=1, kill_every=20, seed=1)
    assert report.problems == []
    assert report.kills >= 1
    assert report.faults >= report.requests / 10
