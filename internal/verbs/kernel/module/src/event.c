// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The kernel calls a function for an event. Here it waits until the plugin asks for it. */
#include "verbs.h"

void rv_init_events(struct rv_events *events)
{
	init_waitqueue_head(&events->raised);
	INIT_KFIFO(events->fifo);
}

void rv_raise_locked(struct rv_events *events, u64 object, int type)
{
	struct rv_event event = { .object = object, .type = type };

	events->overflowed |= !kfifo_put(&events->fifo, event);
	wake_up_all(&events->raised);
}

void rv_raise(struct rv_events *events, u64 object, int type)
{
	unsigned long flags;

	spin_lock_irqsave(&rv_lock, flags);
	rv_raise_locked(events, object, type);
	spin_unlock_irqrestore(&rv_lock, flags);
}

/* The events of an object go with it, as they do for a program. */
void rv_withdraw(struct rv_events *events, u64 object)
{
	struct rv_event event;
	unsigned int left;

	spin_lock_irq(&rv_lock);
	for (left = kfifo_len(&events->fifo); left && kfifo_get(&events->fifo, &event); left--)
		if (event.object != object)
			kfifo_put(&events->fifo, event);
	spin_unlock_irq(&rv_lock);
}

/* An SRQ of a pool has no object until the pool's init has returned. */
void rv_object_event(struct ib_event *event, void *of)
{
	struct rv_object *object = of;

	if (object)
		rv_raise(&object->context->events, object->handle, event->event);
}

static bool take_event(struct rv_events *events, struct rv_event *event)
{
	bool taken;

	spin_lock_irq(&rv_lock);
	taken = kfifo_get(&events->fifo, event);
	spin_unlock_irq(&rv_lock);
	return taken;
}

int rv_get_event(struct rv_job *job)
{
	struct rv_event *event = &job->call.of.event;
	struct rv_events *events = &job->context->events;
	ktime_t timeout = ns_to_ktime(max_t(s64, event->timeout_ns, 0));

	if (job->subject->kind == RV_CHANNEL)
		events = &rv_as(rv_channel, job->subject)->events;
	event->type = -1;
	if (wait_event_interruptible_hrtimeout(events->raised, take_event(events, event),
					       timeout) == -ERESTARTSYS)
		return -EINTR;
	/* Only now can it matter that one is missing. */
	if (event->type < 0 && READ_ONCE(events->overflowed))
		return rv_unsupported(job, "leaving more than %u events unread",
				      kfifo_size(&events->fifo));
	return 0;
}

int rv_create_channel(struct rv_job *job)
{
	rv_init_events(&rv_as(rv_channel, job->subject)->events);
	return 0;
}
