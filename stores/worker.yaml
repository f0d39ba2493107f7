# A FireWorks worker. Give it to `rlaunch -w` and `qlaunch -w`.
name: thermaflow
# '' runs every job, dft only the DFT calculations, and __none__ all but those.
category: ''
query: '{}'
env:
  store: ~/.thermaflow/store.yaml # an absolute path, as the worker's machine sees it
