apiVersion: v2
name: exitgate
description: An egress gateway and credential broker for the sandbox pods of a cluster
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
