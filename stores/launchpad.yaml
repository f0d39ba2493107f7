# The FireWorks launchpad. Give it to `thermaflow submit --launchpad`, `rlaunch -l` and `qlaunch -l`.
host: localhost
port: 27017
name: fireworks
# username: NAME
# password: 'PASSWORD'
# authsource: admin
mongoclient_kwargs:
  serverSelectionTimeoutMS: 10000 # how long a worker waits for a server that is down
