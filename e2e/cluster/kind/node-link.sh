#!/bin/sh
# Cuts a kind node off, or joins it again. usage: node-link.sh NODE down|up
if [ "$2" = down ]; then
  docker exec "$1" tc qdisc replace dev eth0 root netem loss 100%
else
  docker exec "$1" tc qdisc replace dev eth0 root noqueue
fi
