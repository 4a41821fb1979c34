apiVersion: v2
name: shakedown
description: Pages with the cause when a KubeVirt VM or a Karpenter node stays stuck
version: 0.1.0
