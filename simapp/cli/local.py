"""simapp local"""

import os
import time

import click


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@click.option("--fifo", is_flag=True, help="Make the queue FIFO.")
def command(port: int, fifo: bool) -> None:
    """Run S3 and SQS on this machine, with a bucket and a queue, until Ctrl-C.

    It prints the variables that point simapp, boto3 and the AWS CLI at it.

    \b
    Example:
      simapp local --port 5000
    """
    from simapp.cloud.local import local_cloud
    from simapp.worker.signals import stop_on_signals

    signals: list[bool] = []
    with stop_on_signals(lambda: signals.append(True)), local_cloud(port=port, fifo=fifo) as cloud:
        unset, export = ("$env:{}=$null", '$env:{}="{}"') if os.name == "nt" else ("unset {}", "export {}={}")
        variables = cloud.environment | {"SIMAPP_SQS_QUEUE_URL": cloud.queue_url}
        lines = [
            "# Paste these into another terminal:",
            *(unset.format(name) for name in cloud.conflicts() if name not in variables),
            *(export.format(*pair) for pair in variables.items()),
            f"# Bucket: s3://{cloud.bucket}",
            f"# Dead-letter queue: {cloud.dead_letter_queue_url}",
            f"# Then: simapp submit MODEL --results s3://{cloud.bucket}/results; simapp worker --until-empty",
            "# Nothing stored here outlives this command. Ctrl-C ends it.",
        ]
        click.echo("\n".join(lines))
        while not signals:
            time.sleep(0.1)
