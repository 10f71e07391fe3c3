package arrival

import "errors"

const batchSize = 4096

var errStopped = errors.New("no more arrivals are wanted")

// Ahead runs source on a goroutine of its own, since reading a line costs as
// much as deciding it. After an error from yield, that goroutine ends when it
// has filled its batch.
func Ahead(source Source) Source {
	return func(yield func(*Arrival) error) error {
		full, stop := make(chan []Arrival), make(chan struct{})
		defer close(stop)
		var failure error // settled before full is closed
		go func() {
			defer close(full)
			// When one batch is taken, the other is done with.
			batch, spare := make([]Arrival, 0, batchSize), make([]Arrival, 0, batchSize)
			send := func() error {
				select {
				case full <- batch:
					batch, spare = spare[:0], batch
					return nil
				case <-stop:
					return errStopped
				}
			}
			failure = source(func(a *Arrival) error {
				if batch = append(batch, *a); len(batch) < batchSize {
					return nil
				}
				return send()
			})
			if failure == nil {
				failure = send()
			}
		}()
		for batch := range full {
			for i := range batch {
				if err := yield(&batch[i]); err != nil {
					return err
				}
			}
		}
		return failure
	}
}
