profiles:
  small:
    description: Leaves most of a laptop free.
    threads: 1
    memory: 500MB
  cluster:
    description: Writes to HDFS. Put your own NameNodes and user here.
    parameters:
      out: hdfs://warehouse/tmp/refold
    connections:
      warehouse:
        namenodes: [127.0.0.1:9870]
        user: etl
