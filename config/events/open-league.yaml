# A league that strangers enter: one car for all, and messages confined to the league's own prefixes.
#   simapp worker --params config/events/open-league.yaml --queue URL
WORLD_NAME: meadow
GENERATION: classic
SEED: 1
ALLOWED_LOCATIONS:
  - s3://my-league/models
  - s3://my-league/results
