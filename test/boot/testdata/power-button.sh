#!/bin/sh
touch /pressed
exec poweroff
