//! The geometry of a cube map: which face a direction points at, and which faces are neighbours.

/// For each face, the axis and sign of its outward direction, of its `s`, and of its `t`.
const FACES: [[(usize, i8); 3]; 6] = [
    [(0, 1), (2, -1), (1, -1)],
    [(0, -1), (2, 1), (1, -1)],
    [(1, 1), (0, 1), (2, 1)],
    [(1, -1), (0, 1), (2, -1)],
    [(2, 1), (0, 1), (1, -1)],
    [(2, -1), (0, -1), (1, -1)],
];

/// The face that a direction points at. A tie goes to the later axis.
pub(super) fn face_of(direction: [f32; 3]) -> usize {
    let [x, y, z] = direction.map(f32::abs);
    let axis = if z >= x && z >= y { 2 } else { usize::from(y >= x) };
    2 * axis + usize::from(direction[axis] < 0.0)
}

/// A vector's components along a face's outward direction, `s` and `t`.
fn on_face(face: usize, vector: [f32; 3]) -> [f32; 3] {
    FACES[face].map(|(axis, sign)| vector[axis] * f32::from(sign))
}

/// Where a direction meets a face, in normalised coordinates.
pub(super) fn project(face: usize, direction: [f32; 3]) -> [f32; 3] {
    let [major, s, t] = on_face(face, direction);
    let coordinate = |minor: f32| ((f64::from(minor * major.recip()) + 1.0) / 2.0) as f32;
    [coordinate(s), coordinate(t), 0.0]
}

/// How fast those coordinates change, where the direction changes by `gradient`.
pub(super) fn project_gradient(face: usize, direction: [f32; 3], gradient: [f32; 3]) -> [f32; 3] {
    let ([major, s, t], [d_major, d_s, d_t]) = (on_face(face, direction), on_face(face, gradient));
    let slope = |minor: f32, d_minor: f32| (d_minor - minor / major * d_major) / major / 2.0;
    [slope(s, d_s), slope(t, d_t), 0.0]
}

/// The face and texel that lie one step over an edge of `face`. Exactly one of the two indices is
/// outside it.
pub(super) fn across_edge(face: usize, [x, y]: [i64; 2], size: i64) -> (usize, [i64; 2]) {
    // In half texels from the cube's centre, faces lie at ±size, and their last texels at ±(size - 1).
    let (mut point, centred) = ([0; 3], |index: i64| (2 * index + 1 - size).clamp(-size, size));
    for ((axis, sign), along) in FACES[face].into_iter().zip([size - 1, centred(x), centred(y)]) {
        point[axis] = along * i64::from(sign);
    }
    let axis = point.iter().position(|along| along.abs() == size).unwrap_or_default();
    let next = 2 * axis + usize::from(point[axis] < 0);
    let [_, x, y] = FACES[next].map(|(axis, sign)| (point[axis] * i64::from(sign) + size - 1) / 2);
    (next, [x, y])
}
