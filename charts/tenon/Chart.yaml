apiVersion: v2
name: tenon
description: A Karpenter-compatible node autoscaler for Linode Kubernetes, with the Temporal that it runs on
type: application
version: 0.2.0
appVersion: "0.2.0"
keywords: [autoscaler, karpenter, linode, lke, temporal]
annotations:
  artifacthub.io/license: Apache-2.0
