# An image for CI systems. See docs/install.md.
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
RUN make setup FOR=dist RDMACHECK_INSTALL=yes && make dist

FROM debian:12
COPY --from=build /src/dist/*.deb /tmp/
RUN apt-get update \
	&& DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/rdmacheck_*.deb openssh-client \
	&& apt-get clean && rm -r /var/lib/apt/lists/* /tmp/rdmacheck_*.deb
# One spec fills the cache with the stock kernel and the modules that it lacks. CI may run the image as any user.
ENV XDG_CACHE_HOME=/var/cache/rdmacheck
RUN rdmacheck run --target vm --rule SRQ-7 --fault none --out /tmp/out \
	&& rm -r /tmp/out && chmod -R a+rwX "$XDG_CACHE_HOME"
WORKDIR /work
RUN chmod a+rwx .
CMD ["rdmacheck", "--help"]
