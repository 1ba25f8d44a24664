package model

// Sealed lets a [Personality] pass through the SDK without becoming a part of its API.
type Sealed interface{ unsealed() *Personality }

func (p *Personality) unsealed() *Personality { return p }

// Unseal returns the personality inside.
func Unseal(sealed Sealed) *Personality { return sealed.unsealed() }
