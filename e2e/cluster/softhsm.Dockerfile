# The shipped agent image, with a software token to stand in for USB hardware. For tests only.
ARG AGENT_IMAGE
FROM $AGENT_IMAGE
USER 0
RUN apt-get update && apt-get install -y --no-install-recommends softhsm2 && apt-get clean && rm -rf /var/lib/apt/lists/*
USER 65532:65532
