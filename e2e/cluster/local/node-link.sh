#!/bin/sh
# Cuts a node off, or joins it again. usage: node-link.sh NODE down|up
# The link leaves the bridge but stays up, so packets vanish and nobody is told.
if [ "$2" = down ]; then ip link set "$1" nomaster; else ip link set "$1" master cluster; fi
