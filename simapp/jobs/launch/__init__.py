"""The jobs that deepracer-for-cloud and DeepRacer on AWS start: a command, some variables and a YAML file."""
