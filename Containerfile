# The programs, their libraries and the roots, with no shell. docs/install.md shows its use.
ARG BUILDER=docker.io/library/debian:12-slim
FROM $BUILDER AS build
WORKDIR /source
COPY . .
RUN scripts/install-packages build && make image-root DESTDIR=/image

FROM scratch
COPY --from=build /image /
USER 900:900
VOLUME /var/lib/exitgate
EXPOSE 3128 9464
ENTRYPOINT ["/usr/bin/exitgate"]
CMD ["serve", "-c", "/etc/exitgate/gateway.yaml"]
