defaults:
  - _self_
  - profile: quick
  - data: default
  - model: null
  - defense: null

# An experiment (+exp=NAME) sets these three.
task: null
default_data: null
sweep: []  # grids of overrides, each point of which is one run

seed: 0
cluster: null  # the address of a Dask scheduler

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  job_logging:
    root:
      level: WARNING
  help:
    template: |
      Run one experiment, or a sweep, and log it to MLflow.

        python -m experiments.run +exp=pgd_attrib [model=cooccurrence] [data=imagenet] [profile=full]
        python -m experiments.run +exp=pf_closed data=alexa74 [model=kfp] [seed=0]
        python -m experiments.run +exp=pf_closed data.path=FOLDER model.topics=50
        python -m experiments.run -m +exp=pf_closed data=alexa74 model=pf,kfp

      Add `--cfg job` to print the config and stop. The choices:

      $APP_CONFIG_GROUPS
