apiVersion: v2
name: hsm-secrets-operator
description: The outline of a predecessor's release, to upgrade from. Its operator only sleeps.
version: 0.12.1
