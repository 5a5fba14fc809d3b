target_sources(tensor_distributed PRIVATE
  bytes.c
  file_store.c
  rendezvous.c
  requests.c
  server.c
  sockets.c
  store.c
  table.c
  tcp_store.c)
