package emitc

import "github.com/rdmacheck/rdmacheck/harness/wire"

var eventCases = []opCase{
	claim("timeout_ns hold_as", func(s *statement, get *wire.GetEvent) []string {
		return s.try("get_event(%s, NULL, %s, %s)", s.own(), s.wait(get.GetTimeoutNs()), s.held(get.GetHoldAs()))
	}),
	claim("timeout_ns hold_as", func(s *statement, get *wire.GetCqEvent) []string {
		return s.try("get_event(NULL, %s, %s, %s)", s.own(), s.wait(get.GetTimeoutNs()), s.held(get.GetHoldAs()))
	}),
	claim("", destroyObject[*wire.AckEvent]),
	claim("context", func(s *statement, create *wire.CreateChannel) []string {
		return s.create("create_channel(%s)", s.need(wire.Object_CONTEXT, create.GetContext()))
	}),
}

func (s *statement) held(as wire.Handle) string {
	if as == 0 {
		return "NULL"
	}
	return "&" + s.fresh(wire.Object_EVENT, as)
}

const eventHelpers = `//@ create_channel\(

static struct ibv_comp_channel *create_channel(struct ibv_context *context)
{
	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);

	if (channel)
		fcntl(channel->fd, F_SETFL, O_NONBLOCK);
	return channel;
}
//@ struct event

// It is a completion event if it has a CQ.
struct event {
	struct ibv_async_event async;
	struct ibv_cq *cq;
};
//@ ack_event\b

static int ack_event(struct event *event)
{
	if (event->cq)
		ibv_ack_cq_events(event->cq, 1);
	else
		ibv_ack_async_event(&event->async);
	free(event);
	return 0;
}
//@ get_event\(

// Reads from the context or from the channel. It acknowledges the event, unless that is to be held.
static int get_event(struct ibv_context *context, struct ibv_comp_channel *channel, int64_t timeout,
		     struct event **held)
{
	struct pollfd file = { .fd = channel ? channel->fd : context->async_fd, .events = POLLIN };
	int64_t deadline = now() + timeout;
	struct event event = { .cq = NULL }, *kept;
	void *user;

	while (channel ? ibv_get_cq_event(channel, &event.cq, &user) : ibv_get_async_event(context, &event.async)) {
		int64_t left = deadline - now();

		if (errno != EAGAIN)
			return -1;
		if (left <= 0)
			return 0;
		poll(&file, 1, left / MS + 1);
	}
	if (!quiet)
		say("event: %s", channel ? "a completion" : ibv_event_type_str(event.async.event_type));
	if (!(kept = malloc(sizeof event)))
		return -1;
	*kept = event;
	if (!held)
		return ack_event(kept);
	*held = kept;
	return 0;
}
`
