; Left out: the processor works once, on all the wood that is carried.
(define (domain minecraft)
  (:requirements :strips :typing)
  (:types wood)
  (:predicates (lying ?w - wood) (carried ?w - wood) (processed ?w - wood)
               (for-stick ?w - wood) (for-plank ?w - wood) (has-stick) (has-plank) (has-ladder))
  (:action fetch
    :parameters (?w - wood)
    :precondition (lying ?w)
    :effect (and (carried ?w) (not (lying ?w))))
  (:action process
    :parameters (?w - wood)
    :precondition (carried ?w)
    :effect (and (processed ?w) (not (carried ?w))))
  (:action make-stick
    :parameters (?w - wood)
    :precondition (and (for-stick ?w) (processed ?w))
    :effect (has-stick))
  (:action make-plank
    :parameters (?w - wood)
    :precondition (and (for-plank ?w) (processed ?w))
    :effect (has-plank))
  (:action make-ladder
    :precondition (and (has-stick) (has-plank))
    :effect (has-ladder)))
