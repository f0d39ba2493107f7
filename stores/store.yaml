# The store, in jobflow's format. Give it to `--store`, and to each worker (see worker.yaml).
# Copy it out of the repository before you add a password, and make it readable by you alone.
JOB_STORE:
  docs_store:
    type: MongoStore
    host: localhost
    port: 27017
    database: thermaflow
    collection_name: jobs
    # username: NAME
    # password: 'PASSWORD'
    # auth_source: admin
  additional_stores:
    data: # large arrays
      type: GridFSStore
      host: localhost
      port: 27017
      database: thermaflow
      collection_name: blobs
      compression: true
      # username: NAME
      # password: 'PASSWORD'
      # auth_source: admin
